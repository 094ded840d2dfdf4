package e2e

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %.1500s\nwant %.1500s", what, fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want))
	}
}

func contains[T ~string | ~[]byte](t testing.TB, text T, wanted ...string) {
	t.Helper()
	for _, part := range wanted {
		if !strings.Contains(string(text), part) {
			t.Errorf("%q is missing from %.3000s", part, text)
		}
	}
}

func lacks[T ~string | ~[]byte](t testing.TB, text T, unwanted ...string) {
	t.Helper()
	for _, part := range unwanted {
		if i := strings.Index(string(text), part); i >= 0 {
			t.Errorf("%q should not be in …%.600s", part, text[max(i-300, 0):])
		}
	}
}

func count(all []string, wanted string) int {
	return len(slices.DeleteFunc(slices.Clone(all), func(one string) bool { return one != wanted }))
}
