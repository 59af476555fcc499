package backup

import (
	"bytes"
	"cmp"
	"os"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

var now = time.Date(2027, 1, 2, 0, 0, 0, 0, time.UTC)

func stored(name string, age time.Duration, partial bool) part {
	return part{operation: Operation{Name: name, Partial: partial}, crd: "widgets", objects: 1, position: position{Bytes: 10, Written: now.Add(-age)}}
}

func TestWhichSnapshotsMakeRoom(t *testing.T) {
	entries := entriesOf([]part{stored("young", time.Hour, false), stored("old", 2*youngest, true), stored("oldest", 3*youngest, false), stored("young-partial", 0, true)})
	for name, tc := range map[string]struct {
		operation         Operation
		room, partialRoom int64
		want              string
	}{
		"there is room":                {Operation{}, 40, 0, ""},
		"the oldest goes first":        {Operation{}, 39, 0, "oldest"},
		"then the next":                {Operation{}, 20, 0, "oldest old"},
		"none under a day old":         {Operation{}, 19, 0, "full"},
		"never the operation's own":    {Operation{Name: "oldest"}, 39, 0, "old"},
		"a partial one, in its half":   {Operation{Partial: true}, 40, 19, "old"},
		"that half is full of the new": {Operation{Partial: true}, 40, 9, "full"},
	} {
		evicted, err := toEvict(entries, tc.operation, tc.room, tc.partialRoom, now)
		var got []string
		for _, entry := range evicted {
			got = append(got, entry.Name)
		}
		if err != nil {
			got = append(got, "full")
		}
		if strings.Join(got, " ") != tc.want {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestASnapshotIsWholeOnlyWithEveryPartOfEachSeries(t *testing.T) {
	first, last, definitions := stored("a", 0, false), stored("a", 0, false), stored("a", 0, false)
	first.Series, last.Series, last.End = "s", "s", &seriesEnd{Parts: 2}
	definitions.crd = ""
	for _, tc := range []struct {
		parts      []part
		objects    int
		incomplete bool
	}{{[]part{definitions, first, last}, 2, false}, {[]part{definitions, first}, 1, true}, {[]part{last}, 1, true}} {
		if got := entriesOf(tc.parts); len(got) != 1 || got[0].Objects != tc.objects || got[0].Incomplete != tc.incomplete {
			t.Errorf("%d parts give %+v", len(tc.parts), got)
		}
	}
}

func TestWhatAnEarlierSeriesCovers(t *testing.T) {
	whole := seriesEnd{CRD: "a", Whole: true, Removal: "uninstall"}
	partial := seriesEnd{CRD: "a", Removal: "delete namespace x"}
	for name, tc := range map[string]struct {
		earlier, wanted seriesEnd
		want            bool
	}{
		"a whole CRD has any part":  {whole, partial, true},
		"not that of a new CRD":     {whole, seriesEnd{CRD: "b", Whole: true}, false},
		"a part is not the whole":   {partial, seriesEnd{CRD: "a", Whole: true, Removal: partial.Removal}, false},
		"the same removal again":    {partial, partial, true},
		"another removal of a part": {partial, seriesEnd{CRD: "a", Removal: "delete namespace y"}, false},
	} {
		if got := tc.earlier.covers(tc.wanted); got != tc.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestARetrySavesWhatNoEarlierSeriesHas(t *testing.T) {
	for name, tc := range map[string]struct {
		earlier    seriesEnd
		version    string
		need, want model.Need
	}{
		"a saved dependent":            {seriesEnd{Newest: "10", OnlyRequired: true}, "9", model.MustBeSaved, model.NotSaved},
		"one that has changed since":   {seriesEnd{Newest: "10"}, "11", model.MustBeSaved, model.MustBeSaved},
		"a saved report":               {seriesEnd{Newest: "10"}, "9", model.SavedIfItFits, model.NotSaved},
		"a report whose series failed": {seriesEnd{Newest: "10", OnlyRequired: true}, "9", model.SavedIfItFits, model.SavedIfItFits},
	} {
		s := newSurvey(Item{CRD: &model.CRD{}, Need: func(metav1.Object) model.Need { return tc.need }}, "uninstall")
		s.follow(&tc.earlier)
		if got := s.need(&metav1.ObjectMeta{ResourceVersion: tc.version}); got != tc.want {
			t.Errorf("%s: got %v, want %v", name, got, tc.want)
		}
	}
}

func TestAFileThatWasNotClosedPromisesTooMuch(t *testing.T) {
	t.Chdir(t.TempDir())
	file, err := Create("test")
	if err != nil {
		t.Fatal(err)
	}
	promised := func() int {
		data, _ := os.ReadFile(file.Name())
		count, _, _ := Promised(bytes.SplitAfter(data, []byte("\n"))[0])
		return count
	}
	large, err := objects.Parse([]byte(`{"large":"` + strings.Repeat("x", 10_000) + `"}`))
	err = cmp.Or(err, file.Add(large))
	before := promised()
	if err := cmp.Or(err, file.Close(nil)); err != nil || before != unfinished || promised() != 1 {
		t.Errorf("it promised %d, and then %d: %v", before, promised(), err)
	}
}
