package names

import (
	"fmt"
	"hash/crc32"
	"regexp"
	"strconv"
	"strings"
)

// Generation counts the sets of internal topics that a job has had. It starts at zero. A rescale or a restore writes
// a new set, and then switches the job to it. The dead letters belong to none.
type Generation int

// Of returns the name that an internal topic has in the generation.
func (g Generation) Of(topic string) string {
	if g == 0 {
		return topic
	}
	return topic + "-g" + strconv.Itoa(int(g))
}

var ofGeneration = regexp.MustCompile(`^(.*-(?:changelog|repartition|redrive|handover))-g([1-9][0-9]{0,8})$`)

// Split undoes [Generation.Of]. Any other topic is returned as it is.
func Split(job, topic string) (plain string, g Generation) {
	match := ofGeneration.FindStringSubmatch(topic)
	if match == nil || !strings.HasPrefix(topic, job+"-") {
		return topic, 0
	}
	number, _ := strconv.Atoi(match[2]) // The pattern admits only numbers that fit.
	return match[1], Generation(number)
}

// Plain returns a topic's name without its generation.
func Plain(job, topic string) string {
	plain, _ := Split(job, topic)
	return plain
}

// Generations is the topic that says which generation a job is in. It exists only once there has been a second.
func Generations(job string) string { return job + "-generations" }

// Handover is the topic through which an input's records reach the tasks that have had their keys since a rescale.
func Handover(job, input string) string { return job + "-" + Short(input) + "-handover" }

// Short returns a topic's name if that is short, and otherwise its start with a hash of the whole.
func Short(topic string) string {
	const longest, hashDigits = 48, 8
	if len(topic) <= longest {
		return topic
	}
	return fmt.Sprintf("%s.%08x", topic[:longest-hashDigits-1], crc32.ChecksumIEEE([]byte(topic)))
}

// IsHandover reports whether a topic is named like one of the job's handover topics, in any generation.
func IsHandover(job, topic string) bool {
	plain, g := Split(job, topic)
	return g > 0 && strings.HasSuffix(plain, "-handover")
}
