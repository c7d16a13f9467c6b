// Package coordinator shares tasks among processes, through a Kafka group, and hands each over warm.
//
// A task is one partition number of a [Stage]. It can be anything that must have one owner: a shard, a tenant, the
// partitions of some topics. Each process joins, and runs what it is given:
//
//	member, err := coordinator.Join(ctx, coordinator.Config{
//		Group: "indexer", Instance: hostname, Client: []kgo.Opt{kgo.SeedBrokers("localhost:9092")},
//		Report: func(*coordinator.View) coordinator.Report {
//			return coordinator.Report{Stages: []coordinator.Stage{{Name: "shards", Partitions: 4}}}
//		},
//	})
//	defer member.Close()
//	err = member.Serve(ctx, runShard) // a goroutine for each task that this process owns
//
// # Rounds and moves
//
// The group decides in rounds. Each ends in a new generation, and a new [View] for every member. Tasks that do not
// move never stop. A move takes two rounds: the first revokes the task, and once its owner has released it the second
// grants it. [Member.Serve] does all that. For more control, follow [Member.View] and call [Member.Release].
//
// # One owner
//
// A process that is frozen or cut off does not know that it has lost a task, so its writes must be fenced. A [Tenure]
// is one unbroken ownership: while it lasts, the broker accepts no other member's offsets for the task. Commit work only
// under the tenure in which it was done ([Member.Generation]), and drop what is in memory when the tenure ends.
//
// # Warm handover
//
// A task of a stateful stage stays with its owner until the next one has a copy of its state. Catch up the copies in
// [View.Warming] and [View.Standby], say how far they are in [Report.Copies], and call [Member.RequestRound] with
// [CauseWarm] when a warming one has caught up.
//
// # Builds that must not mix
//
// Give each a [Config.Outline]. The group runs one at a time, and members of the next keep copies warm until their turn.
//
// A Member's methods may be called from any goroutine.
package coordinator
