package lab

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// ExpectEqual fails the test, and goes on, if got is not want.
func ExpectEqual[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// ExpectMentions fails the test, and goes on, unless text contains all the parts.
func ExpectMentions(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}
