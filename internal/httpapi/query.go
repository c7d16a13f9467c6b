package httpapi

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"mime"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/lockstep-streams/lockstep/internal/observe"
	"github.com/lockstep-streams/lockstep/internal/queryapi"
	"github.com/lockstep-streams/lockstep/internal/termtext"
)

// queryTimeout bounds a query, from its first byte to its answer. A client then asks again.
const queryTimeout = 8 * time.Second

func (a *API) serveQuery(w http.ResponseWriter, r *http.Request) {
	deadline, control := time.Now().Add(queryTimeout), http.NewResponseController(w)
	_, _ = control.SetReadDeadline(deadline), control.SetWriteDeadline(deadline.Add(queryTimeout))
	ctx, cancel := context.WithDeadline(r.Context(), deadline)
	defer cancel()
	req, err := a.admit(w, r)
	if err == nil {
		err = a.Answer(ctx, req, func(page queryapi.Page) { writePage(w, page) })
	}
	outcome := observe.QueryAnswered
	switch refusal, ok := errors.AsType[*queryapi.Error](err); {
	case err == nil:
	case ok && refusal.Final():
		outcome = observe.QueryRefused
		http.Error(w, termtext.Safe(err.Error()), refusal.Status)
	default:
		outcome = observe.QueryUnavailable
		http.Error(w, termtext.Safe(err.Error()), http.StatusServiceUnavailable)
	}
	if len(req.Partitions) == 0 {
		a.Metrics.Query(outcome)
	}
}

// authorize is applied to peers as to clients, and a worker passes on only what it has authorized itself.
func (a *API) authorize(r *http.Request) error {
	if a.QueryToken != "" {
		given, bearer := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
		// Hashes are compared, so that the time taken does not even tell the token's length.
		got, want := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(a.QueryToken))
		if !bearer || subtle.ConstantTimeCompare(got[:], want[:]) != 1 {
			return queryapi.Refuse(http.StatusUnauthorized, "the query token is missing or wrong")
		}
		return nil
	}
	// A proxy on this host makes anyone's request come from loopback, and so does a browser.
	relayed := slices.ContainsFunc([]string{"Forwarded", "X-Forwarded-For", "X-Real-Ip", "Via", "Origin"}, func(name string) bool { return r.Header[name] != nil })
	if relayed || !isLoopback(r.RemoteAddr) || !a.isOwnName(r.Host) {
		return queryapi.Refuse(http.StatusForbidden, "queries from beyond loopback need a token: give every worker --query-token-file")
	}
	return nil
}

func (a *API) admit(w http.ResponseWriter, r *http.Request) (req queryapi.Request, err error) {
	if err := a.authorize(r); err != nil {
		return req, err
	}
	if kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind != "application/json" {
		return req, queryapi.Refuse(http.StatusUnsupportedMediaType, "a query's Content-Type is application/json")
	}
	decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, queryapi.MaxRequestBytes))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&req); err != nil {
		return req, queryapi.Refuse(http.StatusBadRequest, "a query is a JSON object of at most %d bytes: %v", queryapi.MaxRequestBytes, err)
	}
	return req, nil
}

func writePage(w http.ResponseWriter, page queryapi.Page) {
	if page.Entries == nil {
		page.Entries = []queryapi.Entry{} // In JSON that is [], and not null.
	}
	writeJSON(w, page)
}
