package devbroker

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const transactionalBatch = 0x10

func (c *connection) produce(req request, body *kmsg.ProduceRequest) ([]byte, error) {
	var p *producer
	if body.TransactionID != nil {
		p = c.transactions.lock(*body.TransactionID, false)
		defer p.Unlock()
	}
	refusal := checkBatches(body, p)
	switch {
	case refusal != nil && body.Acks == 0:
		return nil, refusal // closing the connection is the only way to tell it
	case refusal != nil:
		return encodeResponse(refuseProduce(body, refusal), req.correlation), nil
	}
	if p != nil && p.current != noEpoch && body.Version >= 12 {
		p.begin()
	}
	if body.Acks == 0 {
		return nil, c.link.send(req.frame)
	}
	return c.link.roundTrip(req.frame)
}

// checkBatches stops what would damage kfake's state: a negative record count moves its log's end
// back, and a fenced producer's batch, though refused, opens a transaction in its successor's name.
func checkBatches(req *kmsg.ProduceRequest, p *producer) *kerr.Error {
	var refusal *kerr.Error
	for _, t := range req.Topics {
		for _, part := range t.Partitions {
			var batch kmsg.RecordBatch
			if batch.ReadFrom(part.Records) == nil { // kfake refuses the others
				refusal = cmp.Or(refusal, checkBatch(&batch, p))
			}
		}
	}
	return refusal
}

func checkBatch(batch *kmsg.RecordBatch, p *producer) *kerr.Error {
	switch {
	case batch.NumRecords <= 0:
		return kerr.InvalidRecord
	case batch.Attributes&transactionalBatch == 0:
		return nil
	case p == nil:
		return kerr.TransactionalIDAuthorizationFailed
	}
	err := p.check(epoch{batch.ProducerID, batch.ProducerEpoch})
	if errors.Is(err, kerr.ProducerFenced) {
		return kerr.InvalidProducerEpoch
	}
	return err
}

func refuseProduce(req *kmsg.ProduceRequest, refusal *kerr.Error) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.ProduceResponse)
	for _, t := range req.Topics {
		answer := kmsg.ProduceResponseTopic{Topic: t.Topic, TopicID: t.TopicID}
		for _, p := range t.Partitions {
			refused := kmsg.NewProduceResponseTopicPartition()
			refused.Partition, refused.ErrorCode, refused.BaseOffset = p.Partition, refusal.Code, -1
			answer.Partitions = append(answer.Partitions, refused)
		}
		resp.Topics = append(resp.Topics, answer)
	}
	return resp
}

// maxProduceEntries bounds the topics and partitions that one Produce names.
const maxProduceEntries = 100_000

// checkProduceCounts walks a Produce before it is decoded. The decoder allocates for as many
// entries as a request claims, up to one for each of its bytes: gigabytes, at this request's size limit.
func checkProduceCounts(r kbin.Reader, version int16) error {
	str, length, records, tags := r.UnsafeNullableString, r.ArrayLen, r.NullableBytes, func() {}
	if version >= 9 {
		str, length, records, tags = r.UnsafeCompactNullableString, r.CompactArrayLen, r.CompactNullableBytes, func() { kmsg.SkipTags(&r) }
	}
	entries := 0
	count := func() int {
		n := max(0, int(length()))
		if entries += n; entries > maxProduceEntries {
			return 0
		}
		return n
	}
	str()     // transactional id
	r.Span(6) // acks, timeout
	for range count() {
		if version >= 13 {
			r.Uuid()
		} else {
			str()
		}
		for range count() {
			r.Int32()
			records()
			tags()
		}
		tags()
	}
	if entries > maxProduceEntries {
		return fmt.Errorf("more than %d topics and partitions", maxProduceEntries)
	}
	return r.Complete()
}
