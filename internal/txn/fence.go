package txn

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Fence takes a new epoch for another producer's transactional id, which aborts its open transaction and frees its
// pending offsets. If that producer is alive, it pays with one recovery.
func Fence(ctx context.Context, client *kgo.Client, id string) error {
	req := kmsg.NewPtrInitProducerIDRequest()
	req.TransactionalID, req.TransactionTimeoutMillis = &id, int32(Timeout.Milliseconds())
	err := retry(ctx, func() error {
		resp, err := req.RequestWith(ctx, client)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(resp.ErrorCode)
	})
	if err != nil {
		return fmt.Errorf("fencing %s: %w", id, err)
	}
	return nil
}

// FenceStrangers fences each of a job's open transactions whose instance is not a member of its group, and returns their ids.
// If some broker has not listed its transactions within patience, it deals with those of the others and then fails.
func FenceStrangers(ctx context.Context, client *kgo.Client, job string, patience time.Duration) (fenced []string, err error) {
	admin := kadm.NewClient(client)
	listing, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	open, incomplete := admin.ListTransactions(listing, nil, []string{"Ongoing"})
	if incomplete != nil {
		incomplete = fmt.Errorf("listing open transactions: %w", incomplete)
	}
	strangers := map[string]bool{}
	for id := range open {
		if strings.HasPrefix(id, ID(job, "")) {
			strangers[id] = true
		}
	}
	if len(strangers) == 0 {
		return nil, incomplete
	}
	// The members are read second, so that one who has only just joined is among them.
	groups, err := admin.DescribeGroups(ctx, job)
	if err == nil {
		err = groups[job].Err
	}
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("listing the members of group %s: %w", job, err)
	}
	for _, member := range groups[job].Members {
		if member.InstanceID != nil {
			delete(strangers, ID(job, *member.InstanceID))
		}
	}
	for id := range strangers {
		if err := Fence(ctx, client, id); err != nil {
			return fenced, err
		}
		fenced = append(fenced, id)
	}
	return fenced, incomplete
}
