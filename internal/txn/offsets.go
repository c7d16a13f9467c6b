package txn

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// retryFloor is the first pause after CONCURRENT_TRANSACTIONS, which lasts while the previous transaction's markers
// are being written: about a millisecond.
const retryFloor = time.Millisecond

var errNoSeat = errors.New("offsets cannot be committed without a member id and a generation")

// Offset is the next offset to read of one input partition.
type Offset struct {
	Topic     string
	Partition int32
	Offset    int64
	Metadata  string
}

// Seat is a place in the group. The broker refuses offsets from any but the current generation.
type Seat struct {
	MemberID   string
	Generation int32
}

// sendOffsets keeps the transaction open through a round: refused offsets go again under the next generation.
func (p *Producer) sendOffsets(ctx context.Context, e epoch, t Transaction) error {
	if !p.version2 {
		if err := retry(ctx, func() error { return p.addOffsets(ctx, e) }); err != nil {
			return fmt.Errorf("adding offsets to the transaction: %w", err)
		}
	}
	var refusal error
	for {
		seat, err := t.Seat(ctx, refusal)
		if err != nil {
			return err
		}
		if seat.MemberID == "" || seat.Generation <= 0 {
			return errNoSeat // The broker would take them unchecked.
		}
		refusal = retry(ctx, func() error { return p.commitOffsets(ctx, e, seat, t.Offsets) })
		if !unseated(refusal) {
			return refusal
		}
	}
}

func unseated(err error) bool {
	return errors.Is(err, kerr.IllegalGeneration) || errors.Is(err, kerr.UnknownMemberID) ||
		errors.Is(err, kerr.RebalanceInProgress) || errors.Is(err, kerr.FencedInstanceID)
}

func (p *Producer) addOffsets(ctx context.Context, e epoch) error {
	req := kmsg.NewPtrAddOffsetsToTxnRequest()
	req.TransactionalID, req.Group = ID(p.config.Group, p.config.Instance), p.config.Group
	req.ProducerID, req.ProducerEpoch = e.id, e.number
	resp, err := req.RequestWith(ctx, p.client)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(resp.ErrorCode)
}

func (p *Producer) commitOffsets(ctx context.Context, e epoch, seat Seat, offsets []Offset) error {
	req := kmsg.NewPtrTxnOffsetCommitRequest()
	req.TransactionalID, req.Group = ID(p.config.Group, p.config.Instance), p.config.Group
	req.ProducerID, req.ProducerEpoch = e.id, e.number
	req.MemberID, req.InstanceID, req.Generation = seat.MemberID, &p.config.Instance, seat.Generation
	place := map[string]int{}
	for _, o := range offsets {
		i, known := place[o.Topic]
		if !known {
			i, place[o.Topic] = len(req.Topics), len(req.Topics)
			req.Topics = append(req.Topics, kmsg.TxnOffsetCommitRequestTopic{Topic: o.Topic})
		}
		req.Topics[i].Partitions = append(req.Topics[i].Partitions,
			kmsg.TxnOffsetCommitRequestTopicPartition{Partition: o.Partition, Offset: o.Offset, LeaderEpoch: -1, Metadata: &o.Metadata})
	}
	resp, err := req.RequestWith(ctx, p.client)
	if err != nil {
		return fmt.Errorf("committing offsets: %w", err)
	}
	if resp.Version < 3 {
		return fmt.Errorf("%w: the broker is too old to check the generation of a transaction's offsets", kerr.UnsupportedVersion)
	}
	clean := 0
	for _, t := range resp.Topics {
		for _, part := range t.Partitions {
			if err := kerr.ErrorForCode(part.ErrorCode); err != nil {
				return fmt.Errorf("committing the offset of %s[%d]: %w", t.Topic, part.Partition, err)
			}
			clean++
		}
	}
	if clean != len(offsets) {
		return fmt.Errorf("the broker answered for %d of %d offsets", clean, len(offsets))
	}
	return nil
}

// retry repeats a request for as long as the broker answers that it may succeed later.
func retry(ctx context.Context, request func() error) error {
	pauses := &backoff.ExponentialBackOff{InitialInterval: retryFloor, Multiplier: 1.5, MaxInterval: 250 * time.Millisecond}
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := request()
		passing := errors.Is(err, kerr.ConcurrentTransactions) || kerr.IsRetriable(err) && !errors.Is(err, kerr.UnknownTopicOrPartition)
		if err != nil && !passing {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(pauses))
	return err
}
