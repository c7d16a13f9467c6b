package httpapi

import (
	"net/http/httptest"
	"testing"

	"github.com/lockstep-streams/lockstep/internal/queryapi"
)

func TestAnEmptyPageHasAnEmptyList(t *testing.T) {
	answer := httptest.NewRecorder()
	if writePage(answer, queryapi.Page{}); answer.Body.String() != `{"entries":[]}`+"\n" {
		t.Errorf("got %q", answer.Body)
	}
}
