package kafkatest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Name returns a unique name for a job, group or topic. When the test ends, the group and the topic of that name are
// deleted, with every topic whose name continues it with a hyphen, as a job's internal topics do.
func (c *Cluster) Name(prefix string) string {
	name := prefix + "-" + strings.ToLower(rand.Text()[:10])
	c.t.Cleanup(func() {
		if c.Embedded {
			return
		}
		ctx, cancel := context.WithTimeout(context.Background(), Timeout)
		defer cancel()
		if err := c.remove(ctx, name); err != nil {
			c.t.Logf("clean up %s: %v", name, err)
		}
	})
	return name
}

func (c *Cluster) remove(ctx context.Context, name string) error {
	// kadm would answer from the client's cache, which may not know the newest topics.
	metadata, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, c.Client)
	if err != nil {
		return err
	}
	var topics []string
	for _, t := range metadata.Topics {
		if t.Topic != nil && (*t.Topic == name || strings.HasPrefix(*t.Topic, name+"-")) {
			topics = append(topics, *t.Topic)
		}
	}
	_, err = c.Admin.DeleteTopics(ctx, topics...)
	return errors.Join(err, c.removeGroup(ctx, name))
}

// removeGroup also removes the members that were killed, which would keep the group alive.
func (c *Cluster) removeGroup(ctx context.Context, group string) error {
	described, _ := c.Admin.DescribeGroups(ctx, group) // a group that does not exist has no members
	leave := kmsg.NewPtrLeaveGroupRequest()
	leave.Group = group
	for _, m := range described[group].Members {
		leave.Members = append(leave.Members, kmsg.LeaveGroupRequestMember{MemberID: m.MemberID, InstanceID: m.InstanceID})
	}
	if len(leave.Members) > 0 {
		if _, err := leave.RequestWith(ctx, c.Client); err != nil {
			return err
		}
	}
	if _, err := c.Admin.DeleteGroup(ctx, group); !errors.Is(err, kerr.GroupIDNotFound) {
		return err
	}
	return nil
}

// Topic creates a topic with a unique name, which it returns. Settings read like "cleanup.policy=compact".
func (c *Cluster) Topic(prefix string, partitions int, settings ...string) string {
	c.t.Helper()
	name := c.Name(prefix)
	c.CreateTopic(name, partitions, settings...)
	return name
}

// CreateTopic creates a topic and waits until every partition is served. The name should come from [Cluster.Name].
func (c *Cluster) CreateTopic(name string, partitions int, settings ...string) {
	c.t.Helper()
	configs := map[string]*string{}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		configs[key] = &value
	}
	ctx := c.Context()
	if _, err := c.Admin.CreateTopic(ctx, int32(partitions), -1, configs, name); err != nil {
		c.t.Fatalf("create topic %s: %v", name, err)
	}
	Eventually(c.t, Timeout, func() error { return served(ctx, c.Admin, name, partitions) })
}

// Grow gives a topic so many partitions in all, and waits until they are served.
func (c *Cluster) Grow(name string, partitions int) {
	c.t.Helper()
	grown, err := c.Admin.UpdatePartitions(c.Context(), partitions, name)
	if err = errors.Join(err, grown.Error()); err != nil {
		c.t.Fatalf("grow topic %s: %v", name, err)
	}
	Eventually(c.t, Timeout, func() error {
		client := c.NewClient() // It has cached nothing.
		defer client.Close()
		return served(c.Context(), kadm.NewClient(client), name, partitions)
	})
}

func served(ctx context.Context, admin *kadm.Client, name string, partitions int) error {
	ends, err := admin.ListEndOffsets(ctx, name)
	if err = errors.Join(err, ends.Error()); err != nil || len(ends[name]) != partitions {
		return errors.Join(fmt.Errorf("topic %s is not served yet", name), err)
	}
	return nil
}

// DeleteTopic deletes a topic and waits until it is gone.
func (c *Cluster) DeleteTopic(name string) {
	c.t.Helper()
	ctx := c.Context()
	if _, err := c.Admin.DeleteTopic(ctx, name); err != nil {
		c.t.Fatalf("delete topic %s: %v", name, err)
	}
	c.Client.PurgeTopicsFromClient(name)
	Eventually(c.t, Timeout, func() error {
		topics, err := c.Admin.ListTopics(ctx)
		if err == nil && slices.Contains(topics.Names(), name) {
			return fmt.Errorf("topic %s still exists", name)
		}
		return err
	})
}
