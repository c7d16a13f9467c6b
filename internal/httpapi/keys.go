package httpapi

import (
	"errors"
	"net/http"
	"time"

	"github.com/lockstep-streams/lockstep/internal/queryapi"
)

// serveKeys shows users' data, and so has the rule of queries.
func (a *API) serveKeys(w http.ResponseWriter, r *http.Request) {
	if refusal, refused := errors.AsType[*queryapi.Error](a.authorize(r)); refused {
		http.Error(w, refusal.Message, refusal.Status)
	} else if r.URL.Query().Has("own") {
		writeJSON(w, a.Monitor.HotKeys())
	} else if hot, err := a.Overview.HotKeys(r.Context(), time.Now().Add(-pageAge), a.QueryToken); err == nil {
		writeJSON(w, hot)
	}
}
