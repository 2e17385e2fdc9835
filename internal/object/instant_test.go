package object_test

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"flux-sharder/internal/object"
)

func TestInstantGivesBackItsTimeToTheNanosecond(t *testing.T) {
	for _, want := range []time.Time{{}, time.Unix(0, 0), time.Unix(1, 0), time.Date(2100, 1, 2, 3, 4, 5, 6, time.UTC), time.Now()} {
		instant := object.At(want)
		if got := instant.Time(); !got.Equal(want) || instant.IsZero() != want.IsZero() {
			t.Errorf("%v came back as %v", want, got)
		}
	}
}

func TestInstantKeepsTheMonotonicReadingThatASetClockCannotChange(t *testing.T) {
	if text := object.At(time.Now()).Time().String(); !strings.Contains(text, " m=") {
		t.Errorf("%s has no monotonic reading", text)
	}
}

// One byte more, and the allocator takes 576 for each object.
func TestObjectFitsItsSizeClass(t *testing.T) {
	if size := reflect.TypeFor[object.Object]().Size(); size > 512 {
		t.Errorf("an Object takes %d bytes, want at most 512", size)
	}
}
