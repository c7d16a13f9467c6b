// Package names says what a job's internal topics are called, and which names users may choose.
package names

import (
	"fmt"
	"regexp"
	"strings"
)

// MaxLength keeps the longest internal topic name within Kafka's 249 characters.
const MaxLength = 100

var legal = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)

// Check refuses a name that could not be part of a topic's name. What says what is being named.
func Check(what, name string) error {
	if len(name) > MaxLength || !legal.MatchString(name) {
		return fmt.Errorf("%s name %q: use 1 to %d letters, digits, '.', '_' and '-', starting with a letter or digit", what, name, MaxLength)
	}
	return nil
}

// Changelog is the topic that holds a stage's state.
func Changelog(job, stage string) string { return job + "-" + stage + "-changelog" }

// Repartition is the topic through which a re-key sends records.
func Repartition(job, rekey string) string { return job + "-" + rekey + "-repartition" }

// RekeyOf returns the re-key whose topic this is, if it is named like one of the job's in any generation.
func RekeyOf(job, topic string) (rekey string, found bool) {
	topic = Plain(job, topic)
	rekey = strings.TrimSuffix(strings.TrimPrefix(topic, job+"-"), "-repartition")
	return rekey, topic == Repartition(job, rekey)
}

// Redrive is the topic through which dead letters return to a stage. It exists only once some were sent back.
func Redrive(job, stage string) string { return job + "-" + stage + "-redrive" }

// DeadLetters is the topic that holds a job's dead letters.
func DeadLetters(job string) string { return job + "-dlq" }

// IsInternal reports whether a topic is named like one of the job's own.
func IsInternal(job, topic string) bool {
	hasRole := strings.HasSuffix(topic, "-changelog") || strings.HasSuffix(topic, "-repartition") || strings.HasSuffix(topic, "-redrive")
	if _, g := Split(job, topic); g > 0 {
		return true
	}
	return topic == DeadLetters(job) || topic == Generations(job) || strings.HasPrefix(topic, job+"-") && hasRole
}
