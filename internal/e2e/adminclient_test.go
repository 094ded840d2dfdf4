package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestACommandNamesTheTypeOfItsBodyAndShowsARefusalAsText(t *testing.T) {
	t.Parallel()
	mock := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusForbidden)
		fmt.Fprintf(w, `{"error": "got %s\nx is approved"}`, r.Header.Get("Content-Type"))
	}))
	defer mock.Close()
	_, stderr, code := (&daemon{t: t, url: mock.URL}).remotely("token").run("approvals", "approve", "x")
	equal(t, "the exit code", code, 1)
	equal(t, "the error", stderr, `gateway: got application/json\u000ax is approved`+"\n")
}
