package operate

import (
	"encoding/json"
	"io"
	"strings"

	"github.com/lockstep-streams/lockstep/internal/termtext"
)

// PrintJSON writes a prefix and a value as one line, which is harmless in a terminal.
func PrintJSON[T any](out io.Writer, prefix string, value T) error {
	var text strings.Builder
	text.WriteString(prefix)
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := io.WriteString(out, termtext.SafeJSON(text.String()))
	return err
}
