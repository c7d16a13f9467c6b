package task

import "time"

// SearchFor is how long a task looks ahead for strays after a rescale, or after the last that it found. It is twice
// the time for which Kafka's producers keep a topic's partition count by default.
const SearchFor = 10 * time.Minute
