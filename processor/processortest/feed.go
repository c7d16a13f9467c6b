package processortest

import (
	"time"

	"github.com/lockstep-streams/lockstep/internal/fetch"
)

// feed implements [task.Feed].
type feed struct {
	topic     *topic
	partition int32
	position  int64
}

func (f *feed) end() int64 { return int64(len(f.topic.logs[f.partition])) }

func (f *feed) Next() (*fetch.Record, error) {
	if f.position == f.end() {
		return nil, nil
	}
	f.position++
	return &f.topic.logs[f.partition][f.position-1], nil
}

func (f *feed) Position() int64 { return f.position }

func (f *feed) Ends() fetch.Ends {
	return fetch.Ends{Stable: f.end(), High: f.end(), At: f.topic.driver.moment()}
}

func (f *feed) Refresh(time.Time) {}

func (f *feed) Ahead(yield func(*fetch.Record) bool) {
	for _, r := range f.topic.logs[f.partition][f.position:] {
		if !yield(&r) {
			return
		}
	}
}
