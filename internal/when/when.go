// Package when reads the times that people give to commands.
package when

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Forms says what Parse reads, for a flag's help and for an error.
const Forms = "a time with its zone such as 2026-01-31T12:00:00Z, or an age such as 15m, 24h or 7d"

const (
	day = 24 * time.Hour
	// maxAge is far before any record, and keeps the sum of days and hours from overflowing.
	maxAge = 36500 * day
)

var errForm = errors.New("use " + Forms)

// agePattern splits an age into its days, which package time does not know, and the rest. The rest ends in a unit,
// since a bare number may be meant as an offset.
var agePattern = regexp.MustCompile(`^-?(?:(\d{1,5})d)?([\d.].*[hms])?$`)

// Parse reads a time in RFC 3339, or an age, which is counted back from now with or without a minus sign.
// A time without a zone is refused, since it would name different moments on different hosts.
// The error says what to write, and leaves it to the caller to name the flag and the text.
func Parse(text string, now time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	// RFC 3339 allows a space for the T, and small letters.
	if at, err := time.Parse(time.RFC3339, strings.ToUpper(strings.Replace(text, " ", "T", 1))); err == nil {
		return at, nil
	}
	match := agePattern.FindStringSubmatch(text)
	if match == nil || match[1]+match[2] == "" {
		return time.Time{}, errForm
	}
	days, _ := strconv.Atoi("0" + match[1]) // The pattern has checked it.
	rest, err := time.ParseDuration("0s" + match[2])
	if err != nil || days > int(maxAge/day) || rest > maxAge {
		return time.Time{}, errForm
	}
	return now.Add(-time.Duration(days)*day - rest), nil
}
