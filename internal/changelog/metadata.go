package changelog

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/lockstep-streams/lockstep/internal/names"
	"github.com/lockstep-streams/lockstep/state"
)

// Offset metadata is "lockstep/1 NUMBER" or, with the feature [Progress], "lockstep/2 NUMBER", perhaps " busy", and
// " REKEY=TIME" for each re-key that has a time. That is how a task tells later stages how far it has come: once, in
// a request that it makes anyway.
//
// With the feature [Handover] it is of version 2 as well, and has for each [Search] " INPUT@OFFSET@MARK" or, if that
// has ended, " INPUT@". The input's name is shortened by [names.Short].
const (
	metadataPrefix = "lockstep/"
	busyWord       = "busy"

	// MaxMetadata is Kafka's default for offset.metadata.max.bytes.
	MaxMetadata = 4096
)

// Metadata is what an offset says of the commit that wrote it. The fields are those of [Commit].
type Metadata struct {
	Number uint64 // zero if Lockstep did not commit the offset
	Sent   map[string]int64
	Busy   bool
	// Searches are by the short name of their input, and lack Until.
	Searches map[string]Search
}

// OffsetMetadata returns the metadata of the offsets that commit together with the record.
func (c Commit) OffsetMetadata() string {
	if !c.Has(Progress) && !c.Has(Handover) {
		return metadataPrefix + "1 " + strconv.FormatUint(c.Number, 10)
	}
	words := []string{metadataPrefix + "2", strconv.FormatUint(c.Number, 10)}
	if c.Busy {
		words = append(words, busyWord)
	}
	for _, rekey := range slices.Sorted(maps.Keys(c.Sent)) {
		words = append(words, rekey+"="+strconv.FormatInt(c.Sent[rekey], 10))
	}
	for _, in := range c.Inputs {
		switch {
		case in.Search == nil:
		case in.Search.Ended:
			words = append(words, names.Short(in.Topic)+"@")
		default:
			words = append(words, fmt.Sprintf("%s@%d@%d", names.Short(in.Topic), in.Search.Offset, in.Search.Mark))
		}
	}
	return strings.Join(words, " ")
}

// ParseMetadata reads an offset's metadata, which may be another program's.
func ParseMetadata(text string) (Metadata, error) {
	rest, ours := strings.CutPrefix(text, metadataPrefix)
	if !ours {
		return Metadata{}, nil
	}
	m, ok := parseWords(strings.Split(rest, " "))
	if !ok {
		return Metadata{}, fmt.Errorf("%w: offset metadata %q", state.ErrFormat, text)
	}
	return m, nil
}

func parseWords(words []string) (m Metadata, ok bool) {
	known := words[0] == "1" && len(words) == 2 || words[0] == "2" && len(words) >= 2
	if !known {
		return m, false
	}
	var err error
	if m.Number, err = strconv.ParseUint(words[1], 10, 64); err != nil {
		return m, false
	}
	for _, word := range words[2:] {
		if word == busyWord {
			m.Busy = true
			continue
		}
		if input, place, isSearch := strings.Cut(word, "@"); isSearch {
			if m.Searches == nil {
				m.Searches = map[string]Search{}
			}
			if m.Searches[input], err = parseSearch(place); err != nil {
				return m, false
			}
			continue
		}
		rekey, digits, _ := strings.Cut(word, "=")
		at, err := strconv.ParseInt(digits, 10, 64)
		if err != nil {
			return m, false
		}
		if m.Sent == nil {
			m.Sent = map[string]int64{}
		}
		m.Sent[rekey] = at
	}
	return m, true
}

func parseSearch(place string) (Search, error) {
	if place == "" {
		return Search{Ended: true}, nil
	}
	offsetText, markText, _ := strings.Cut(place, "@")
	offset, offsetErr := strconv.ParseInt(offsetText, 10, 64)
	mark, markErr := strconv.ParseInt(markText, 10, 64)
	return Search{Offset: offset, Mark: mark}, errors.Join(offsetErr, markErr)
}

// ParseOffsetMetadata returns the commit number in an offset's metadata, or zero if Lockstep did not commit it.
func ParseOffsetMetadata(text string) (uint64, error) {
	m, err := ParseMetadata(text)
	return m.Number, err
}
