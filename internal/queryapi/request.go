package queryapi

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/lockstep-streams/lockstep/internal/termtext"
)

const (
	// Path carries the format's version.
	Path = "/v1/query"
	// MaxRequestBytes is the size of the largest request.
	MaxRequestBytes = 1 << 20
	// maxAnswerBytes has room for a full page and the largest value.
	maxAnswerBytes = 128 << 20
)

// Request asks for one key of a table, or for a page of a range of keys.
type Request struct {
	Job   string `json:"job,omitempty"` // if set, a worker of another job refuses
	Table string `json:"table"`
	Key   []byte `json:"key,omitzero"`
	From  []byte `json:"from,omitzero"`
	To    []byte `json:"to,omitzero"`     // the first key past the range; nil is the table's end
	Limit int    `json:"limit,omitempty"` // zero is MaxEntries
	Stale bool   `json:"stale,omitempty"`
	// Partitions, if there are any, are to be read from the worker's own copies. Such a request is never passed on.
	Partitions []int32 `json:"partitions,omitempty"`
}

// Error is a worker's refusal.
type Error struct {
	Status  int
	Message string
}

func (e *Error) Error() string { return e.Message }

// Refuse returns an [Error].
func Refuse(status int, format string, args ...any) error {
	return &Error{status, fmt.Sprintf(format, args...)}
}

// Final reports whether asking again, or asking another worker, is useless.
func (e *Error) Final() bool { return e.Status < http.StatusInternalServerError }

// Post sends a request to the worker at a base URL.
func Post(ctx context.Context, client *http.Client, base, token string, r Request) (page Page, err error) {
	body, err := json.Marshal(r)
	if err != nil {
		return page, err
	}
	if len(body) > MaxRequestBytes {
		return page, Refuse(http.StatusRequestEntityTooLarge, "the query takes %d bytes, and the limit is %d", len(body), MaxRequestBytes)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, base+Path, bytes.NewReader(body))
	if err != nil {
		return page, Refuse(http.StatusBadRequest, "%v", err)
	}
	req.Header.Set("Content-Type", "application/json")
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	resp, err := client.Do(req)
	if err != nil {
		return page, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		line, _ := io.ReadAll(io.LimitReader(resp.Body, 1024))
		return page, Refuse(resp.StatusCode, "%s: %s", req.URL.Host, termtext.Safe(strings.TrimSpace(string(line))))
	}
	if err := json.NewDecoder(http.MaxBytesReader(nil, resp.Body, maxAnswerBytes)).Decode(&page); err != nil {
		return Page{}, fmt.Errorf("reading the answer of %s: %w", req.URL.Host, err)
	}
	return page, nil
}
