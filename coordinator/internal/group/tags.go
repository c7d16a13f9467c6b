package group

import "slices"

// Metadata grows by tagged fields: each is a tag, a length and that many bytes, in rising order of tag. A build
// skips the tags that it does not know.
//
// They follow Kafka's standard subscription or assignment, and are not in its user data. The first release refuses
// user data with anything added. But it ignores what follows the standard fields, as every Kafka client must, since
// that is how Kafka itself extends them.
const (
	tagFeatures = 1 + iota
	tagRunning
	tagOutline
	tagResumes
)

// tags are the tagged fields. An assignment has only the first two.
type tags struct {
	features         []string
	running, outline string
	resumes          bool
}

// appendTo appends those that are set to a standard subscription or assignment.
func (t tags) appendTo(standard []byte) []byte {
	w := writer{buf: standard}
	field := func(tag uint64, value string) {
		if value != "" {
			w.uint(tag)
			w.string(value)
		}
	}
	var features writer
	for _, feature := range t.features {
		features.string(feature)
	}
	field(tagFeatures, string(features.buf))
	field(tagRunning, t.running)
	field(tagOutline, t.outline)
	if t.resumes {
		field(tagResumes, "\x01")
	}
	return w.buf
}

// readTags reads the tagged fields in data, of which the standard fields take the first standardSize bytes.
func readTags(data []byte, standardSize int) (t tags, err error) {
	r := &reader{buf: data[min(standardSize, len(data)):]}
	for previous := uint64(0); len(r.buf) > 0; {
		tag, value := r.uint(), r.string()
		if tag <= previous {
			r.fail("tags are out of order")
		}
		previous = tag
		switch tag {
		case tagFeatures:
			field := &reader{buf: []byte(value)}
			for len(field.buf) > 0 {
				t.features = append(t.features, field.string())
			}
			if field.err != nil {
				return tags{}, field.err
			}
		case tagRunning:
			t.running = value
		case tagOutline:
			t.outline = value
		case tagResumes:
			t.resumes = true
		}
	}
	return t, r.err
}

// commonFeatures returns those of a that are in b too, or nil if there are none.
func commonFeatures(a, b []string) (common []string) {
	for _, feature := range a {
		if slices.Contains(b, feature) {
			common = append(common, feature)
		}
	}
	return common
}
