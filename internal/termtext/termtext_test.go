package termtext

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func TestSafe(t *testing.T) {
	for text, want := range map[string]string{
		`plain "é" 日本 \n <b>` + "\ufffd": `plain "é" 日本 \n <b>` + "\ufffd",
		"\x1b]0;title\a\x1b[2J":          `\x1b]0;title\a\x1b[2J`,
		"two\r\nlines\t\x7f":             `two\r\nlines\t\x7f`,
		"\u009b31m \x9b \xe2\x82":        `\u009b31m \x9b \xe2\x82`,
		"a\u202eb\u2028":                 `a\u202eb\u2028`,
	} {
		if got := Safe(text); got != want {
			t.Errorf("Safe(%q) = %q, want %q", text, got, want)
		}
	}
}

func FuzzSafe(f *testing.F) {
	f.Add("\x1b[2J\xc2\x00\x9b")
	f.Fuzz(func(t *testing.T, text string) {
		got := Safe(text)
		if !utf8.ValidString(got) || strings.ContainsFunc(got, unicode.IsControl) || Safe(got) != got {
			t.Errorf("Safe(%q) = %q", text, got)
		}
	})
}
