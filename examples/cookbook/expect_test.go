package cookbook

import (
	"fmt"
	"testing"
)

func expect[T any](t *testing.T, got T, want string) {
	t.Helper()
	if fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}
