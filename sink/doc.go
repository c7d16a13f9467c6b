// Package sink lands a topic's committed records in a destination of your own, exactly once. Packages postgres and
// parquet, below this one, are ready-made sinks.
//
// You write only the destination. A sink's workers share the topic's partitions through a Kafka group, and have a
// job's drain, failover, metrics, probes, dead letters, --plan and --until-end. Pass one to [processor.Main].
//
// A destination with transactions is a [Database]: it keeps each partition's offset in the transaction that writes
// the records. One without, such as a folder of files, is a [Store]: it stages records out of sight, and publishes
// them once the sink has committed a receipt to Kafka.
//
// An error from a destination is logged and retried, from the last commit. Use [BadRecord] for one that is a record's
// fault, and [Stop] for one that needs an operator. Different partitions are written at the same time.
package sink
