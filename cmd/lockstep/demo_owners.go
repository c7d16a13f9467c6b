package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/coordinator"
)

// demoOwners is who owns what, as the group's coordinator tells any Kafka client.
type demoOwners struct {
	stable    bool // otherwise a round is being held, and the coordinator tells nothing
	owner     [demoPartitions]string
	addresses map[string]string // of each worker's HTTP port
}

func describeOwners(ctx context.Context, client *kgo.Client) (demoOwners, error) {
	groups, err := kadm.NewClient(client).DescribeGroups(ctx, demoJob)
	if err = errors.Join(err, groups.Error()); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return demoOwners{}, fmt.Errorf("describe the group: %w", err)
	}
	owners := demoOwners{stable: groups[demoJob].State == "Stable", addresses: map[string]string{}}
	for _, member := range groups[demoJob].Members {
		join, joined := member.Join.AsConsumer()
		assignment, assigned := member.Assigned.AsConsumer()
		if !owners.stable || !joined || !assigned {
			continue
		}
		worker, err := coordinator.DecodeSubscription(join.AppendTo(nil))
		if err != nil {
			continue // not one of the demo's
		}
		owners.addresses[worker.Rack] = worker.Address
		for _, topic := range assignment.Topics {
			for _, partition := range topic.Partitions {
				if topic.Topic == demoPayments.Name() && partition < demoPartitions {
					owners.owner[partition] = worker.Rack
				}
			}
		}
	}
	return owners, nil
}

// evenAmong reports whether the workers share all partitions equally.
func (o demoOwners) evenAmong(workers []string) bool {
	shares := map[string]int{}
	for _, owner := range o.owner {
		shares[owner]++
	}
	for _, worker := range workers {
		if shares[worker]*len(workers) != demoPartitions {
			return false
		}
	}
	return true
}
