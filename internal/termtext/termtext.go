// Package termtext makes text from users and brokers harmless in a terminal.
package termtext

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Safe returns s as one line of visible text. Control characters, line separators, marks that change the direction
// of text and bytes that are not UTF-8 become Go escapes such as \n, \x1b and \u202e. All else is unchanged, so
// applying Safe twice changes nothing more.
func Safe(s string) string {
	if utf8.ValidString(s) && !strings.ContainsFunc(s, harmful) {
		return s
	}
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if harmful(r) || (r == utf8.RuneError && size == 1) {
			quoted := strconv.QuoteToASCII(s[:size])
			b.WriteString(quoted[1 : len(quoted)-1])
		} else {
			b.WriteString(s[:size])
		}
		s = s[size:]
	}
	return b.String()
}

func harmful(r rune) bool {
	return unicode.IsControl(r) || (r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp))
}

// SafeJSON escapes the control characters that JSON lets stand in a string, which leaves its meaning alone.
func SafeJSON(encoded string) string {
	if !strings.ContainsFunc(encoded, harmful) {
		return encoded
	}
	var b strings.Builder
	for _, r := range encoded {
		if r == '\n' || !harmful(r) {
			b.WriteRune(r)
		} else {
			fmt.Fprintf(&b, `\u%04x`, r)
		}
	}
	return b.String()
}
