package runner

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/lockstep-streams/lockstep/internal/failure"
	"github.com/lockstep-streams/lockstep/internal/topics"
	"github.com/lockstep-streams/lockstep/source/postgres/internal/catalog"
	"github.com/lockstep-streams/lockstep/source/postgres/internal/position"
)

// A survey is what PostgreSQL has of a source.
type survey struct {
	system                string
	database, publication uint32
	slot                  catalog.Slot
	tables                []catalog.Table // one for each route
}

// survey changes nothing. It refuses a server, a role or a table that cannot work.
func (w *sourceWorker) survey(ctx context.Context, db *catalog.DB) (s survey, err error) {
	settings, err := db.Settings(ctx)
	if err != nil {
		return s, err
	}
	replication, err := w.server.Replicate(ctx)
	if err != nil {
		return s, err
	}
	replication.Close()
	s.system, s.database = replication.System, settings.OID
	if s.publication, err = db.Publication(ctx, w.slot()); err != nil {
		return s, err
	}
	if s.slot, err = db.Slot(ctx, w.slot()); err != nil {
		return s, err
	}
	var names []string
	for _, r := range w.Routes {
		names = append(names, r.Table)
	}
	s.tables, err = db.Find(ctx, names, w.slot())
	return s, err
}

// judge refuses a database in which the stream does not go on from the position.
func (s Source) judge(at position.Position, found survey) error {
	switch {
	case at.Number == 0 && found.slot.Exists:
		return failure.Refuse("slot %s exists, and topic %s has no position for it: if another source has the slot, give this one another name; or else run SELECT pg_drop_replication_slot('%[1]s'), and all tables are read again",
			s.slot(), s.positionTopic())
	case at.LSN == 0:
		return nil
	case at.System != found.system || at.Database != found.database:
		return failure.Refuse("the position is of another database than this one: correct the URL or, %s", s.startOver())
	case at.Publication != found.publication:
		return failure.Refuse("publication %s was dropped, so changes are lost: %s", s.slot(), s.startOver())
	}
	return s.judgeSlot(at, found.slot)
}

func (s Source) judgeSlot(at position.Position, slot catalog.Slot) error {
	switch {
	case !slot.Exists:
		return failure.Refuse("slot %s was dropped, or left behind in a failover, so the changes since %s are lost: %s", s.slot(), at.LSN, s.startOver())
	case !slot.Usable:
		return failure.Refuse("slot %s is no longer valid, as after max_slot_wal_keep_size was passed, so the changes since %s are lost: %s", s.slot(), at.LSN, s.startOver())
	case slot.Confirmed > at.LSN:
		return failure.Refuse("someone else has moved slot %s to %s, so the changes since %s are lost: %s", s.slot(), slot.Confirmed, at.LSN, s.startOver())
	case slot.LogEnd < at.LSN:
		return failure.Refuse("PostgreSQL's log ends at %s, before the position %s, so Kafka has changes that the database has lost: %s", slot.LogEnd, at.LSN, s.startOver())
	}
	return nil
}

// setUp creates the publication and the slot if this is the first start, and follows the tables that are listed.
func (f *feed) setUp(ctx context.Context, stored position.State) error {
	found, err := f.survey(ctx, f.db)
	if err != nil {
		return err
	}
	if err := f.judge(stored.Position, found); err != nil {
		return err
	}
	if err := f.db.EndOtherSessions(ctx); err != nil {
		return err
	}
	if err := f.follow(ctx, stored, found.tables); err != nil {
		return err
	}
	if f.Position.LSN == 0 {
		if err := f.begin(ctx, found); err != nil {
			return err
		}
	}
	if f.config.UntilEnd && f.end == 0 {
		if f.end, err = f.db.End(ctx); err != nil {
			return err
		}
	}
	// A new table is stored before its first row is sent. Otherwise a commit that was aborted would make its topic look used.
	return f.flush(ctx)
}

func (f *feed) follow(ctx context.Context, stored position.State, tables []catalog.Table) error {
	unlisted := maps.Clone(stored.ByTopic)
	for i, r := range f.Routes {
		topic := f.journal.topics[r.Topic]
		if was, known := unlisted[r.Topic]; known {
			if err := checkTopic(was, topic); err != nil {
				return err
			}
			f.Resume(was, batchBytes(topic))
			delete(unlisted, r.Topic)
			continue
		}
		ends, err := topics.ConfirmedEnds(ctx, f.client, map[string]int32{topic.Name: topic.Partitions})
		if err != nil {
			return err
		}
		fresh := position.Table{Topic: topic.Name, TopicID: topic.ID, Partitions: topic.Partitions, Name: tables[i].Name, Shape: tables[i].Shape}
		f.Add(fresh, batchBytes(topic), slices.Max(ends[topic.Name]) > 0)
	}
	for topic, was := range unlisted {
		f.log.Warn("a topic is no longer listed, and gets no more changes", "topic", topic, "table", was.Name)
		f.Forget(topic)
	}
	return nil
}

// begin creates the publication, and then the slot, whose stream would fail on changes that are older than that.
func (f *feed) begin(ctx context.Context, found survey) (err error) {
	if err := f.alter(ctx, f.statements(found)); err != nil {
		return err
	}
	if f.Position.Publication, err = f.db.Publication(ctx, f.slot()); err != nil {
		return err
	}
	// This commit comes first, so a slot without any position is never the source's own.
	f.Position.System, f.Position.Database = found.system, found.database
	if err := f.flush(ctx); err != nil {
		return err
	}
	f.waitFor("the database's open transactions to end, to create the slot")
	if err := f.server.CreateSlot(ctx, f.slot()); err != nil {
		return err
	}
	slot, err := f.db.Slot(ctx, f.slot())
	if err == nil && slot.Confirmed == 0 {
		err = errors.New("another worker is still creating the slot")
	}
	f.Position.LSN = slot.Confirmed
	return err
}

// statements lists those that PostgreSQL needs before it publishes all tables.
func (s Source) statements(found survey) (statements []string) {
	if found.publication == 0 {
		statements = append(statements, catalog.CreatePublication(s.slot()))
	}
	for _, table := range found.tables {
		statements = append(statements, table.Publish(s.slot())...)
	}
	return statements
}

func (f *feed) alter(ctx context.Context, statements []string) error {
	if err := f.db.Alter(ctx, statements); err != nil {
		return err
	}
	for _, statement := range statements {
		f.log.Info("set the database up", "statement", statement)
	}
	return nil
}
