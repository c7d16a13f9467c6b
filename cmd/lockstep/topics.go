package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lockstep-streams/lockstep/internal/conn"
	"github.com/lockstep-streams/lockstep/internal/termtext"
)

func init() { commands = append(commands, topicsCommand) }

func topicsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "topics",
		Short: "Create, list and delete topics",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	settings := connection(cmd)
	cmd.AddCommand(topicsCreateCommand(settings), topicsListCommand(settings), topicsDeleteCommand(settings))
	return cmd
}

// A topicOrder is how lockstep topics create makes each topic. Zero leaves a number to the brokers.
type topicOrder struct {
	partitions int32
	replicas   int16
	settings   []string
}

func topicsCreateCommand(settings *conn.Settings) *cobra.Command {
	var order topicOrder
	cmd := &cobra.Command{
		Use:   "create TOPIC...",
		Short: "Create topics",
		Long:  "Create topics. One that exists is left as it is, which is an error only if it lacks the partitions asked for.",
		Args:  cobra.MinimumNArgs(1),
	}
	cmd.Flags().Int32Var(&order.partitions, "partitions", 0, "the number of partitions (default: the brokers')")
	cmd.Flags().Int16Var(&order.replicas, "replicas", 0, "the replication factor (default: the brokers')")
	cmd.Flags().StringArrayVar(&order.settings, "config", nil, "a `KEY=VALUE` setting, such as cleanup.policy=compact; may be repeated")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if cmd.Flags().Changed("partitions") && order.partitions < 1 || cmd.Flags().Changed("replicas") && order.replicas < 1 {
			return errors.New("--partitions and --replicas must be at least 1")
		}
		client, err := reach(cmd.Context(), settings)
		if err != nil {
			return err
		}
		defer client.Close()
		for _, name := range args {
			if err := order.create(cmd.Context(), client, name, cmd.OutOrStdout()); err != nil {
				return conn.Explain(err)
			}
		}
		return nil
	}
	return cmd
}

func (o topicOrder) create(ctx context.Context, client *kgo.Client, name string, out io.Writer) error {
	configs := map[string]*string{}
	for _, setting := range o.settings {
		key, value, found := strings.Cut(setting, "=")
		if !found {
			return fmt.Errorf("--config %q: use KEY=VALUE", setting)
		}
		configs[key] = &value
	}
	created, err := kadm.NewClient(client).CreateTopic(ctx, orDefault(o.partitions), orDefault(o.replicas), configs, name)
	existed := errors.Is(err, kerr.TopicAlreadyExists)
	if err != nil && !existed {
		return fmt.Errorf("create topic %q: %w %s", name, err, termtext.Safe(created.ErrMessage))
	}
	// This waits until the brokers serve the topic, so that a job can start at once.
	topic, err := createDestination(ctx, client, name, orDefault(o.partitions))
	switch {
	case err != nil:
		return err
	case existed && o.partitions > 0 && topic.partitions != int(o.partitions):
		return fmt.Errorf("topic %q exists with %s, not %d", name, partitionCount(topic.partitions), o.partitions)
	case existed:
		fmt.Fprintf(out, "Topic %s exists, with %s.\n", name, partitionCount(topic.partitions))
	default:
		fmt.Fprintf(out, "Created topic %s, with %s.\n", name, partitionCount(topic.partitions))
	}
	return nil
}

// orDefault turns zero into the number with which a request leaves a choice to the brokers.
func orDefault[N int16 | int32](n N) N {
	if n == 0 {
		return -1
	}
	return n
}

type listedTopic struct {
	Topic      string `json:"topic"`
	Partitions int    `json:"partitions"`
	Replicas   int    `json:"replicas"`
}

type topicList []listedTopic

func (l topicList) writeText(w io.Writer) {
	groupsRow(w, "TOPIC", "PARTITIONS", "REPLICAS")
	for _, t := range l {
		groupsRow(w, t.Topic, fmt.Sprint(t.Partitions), fmt.Sprint(t.Replicas))
	}
}

func topicsListCommand(settings *conn.Settings) *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List topics, without Kafka's own", Args: cobra.NoArgs}
	asJSON := cmd.Flags().Bool("json", false, "print JSON instead of a table")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		answer, err := askAboutGroups(cmd.Context(), settings, listTopics, nil)
		if err != nil {
			return err
		}
		return printGroupsAnswer(cmd.OutOrStdout(), answer, *asJSON)
	}
	return cmd
}

func listTopics(ctx context.Context, admin *kadm.Client, _ []string) (groupsAnswer, error) {
	details, err := admin.ListTopics(ctx)
	if err != nil {
		return nil, fmt.Errorf("list topics: %w", err)
	}
	list := topicList{}
	for _, t := range details.Sorted() {
		list = append(list, listedTopic{t.Topic, len(t.Partitions), t.Partitions.NumReplicas()})
	}
	return list, nil
}

func partitionCount[N int | int32](n N) string { return english.Plural(int(n), "partition", "") }
