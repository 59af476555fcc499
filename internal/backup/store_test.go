package backup

import (
	"bytes"
	"cmp"
	"os"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

var now = time.Date(2027, 1, 2, 0, 0, 0, 0, time.UTC)

func stored(name string, age time.Duration, partial bool) part {
	return part{operation: Operation{Name: name, Partial: partial}, crd: "widgets", objects: 1, position: position{Bytes: 10, Written: now.Add(-age)}}
}

func TestWhichSnapshotsMakeRoom(t *testing.T) {
	precaution := stored("precaution", youngest, false)
	precaution.Precaution = true
	entries := entriesOf([]part{stored("young", time.Hour, false), stored("old", 2*youngest, true), stored("oldest", 3*youngest, false), stored("young-partial", 0, true), precaution})
	erasure, derived := claim{mayEvict: true}, claim{isPrecaution: true}
	for name, tc := range map[string]struct {
		room         claim
		operation    Operation
		limit, bytes int64
		want         string
	}{
		"there is room":                        {erasure, Operation{}, 60, 10, ""},
		"the oldest goes first":                {erasure, Operation{}, 60, 11, "oldest"},
		"then the next":                        {erasure, Operation{}, 60, 30, "oldest old"},
		"none under a day old":                 {erasure, Operation{}, 60, 41, "full"},
		"never the operation's own":            {erasure, Operation{Name: "oldest"}, 60, 11, "old"},
		"a partial one, in its half":           {erasure, Operation{Partial: true}, 100, 31, "old"},
		"that half is full of the new":         {erasure, Operation{Partial: true}, 100, 41, "full"},
		"a precaution, in its quarter":         {claim{mayEvict: true, isPrecaution: true}, Operation{}, 100, 16, "precaution"},
		"a precaution evicts no erasure":       {claim{mayEvict: true, isPrecaution: true}, Operation{}, 48, 12, "full"},
		"derived objects take what is free":    {derived, Operation{}, 100, 15, ""},
		"and evict not even an old precaution": {derived, Operation{}, 100, 16, "full"},
	} {
		evicted, err := tc.room.toEvict(entries, tc.operation, tc.limit, tc.bytes, now)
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

func TestARetrySavesWhatTheSnapshotLacks(t *testing.T) {
	held := holdings{"erased": {newest: "10"}, "expected-to-stay": {newest: "10", isPrecaution: true}}
	for name, tc := range map[string]struct {
		uid     types.UID
		version string
		need    model.Need
		want    bool
	}{
		"a saved dependent":                {"erased", "10", model.MustBeSaved, true},
		"one that has changed since":       {"erased", "11", model.MustBeSaved, false},
		"an older one that was passed by":  {"other", "9", model.MustBeSaved, false},
		"a precaution, for another":        {"expected-to-stay", "9", model.Precaution, true},
		"no erasure rests on a precaution": {"expected-to-stay", "9", model.SavedIfItFits, false},
	} {
		if got := held.has(&metav1.ObjectMeta{UID: tc.uid, ResourceVersion: tc.version}, tc.need); got != tc.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestWhichErasuresShareASnapshot(t *testing.T) {
	first := stored("a", 0, false)
	first.operation.User, first.crd, first.Series, first.End = "admin", "clusters.example.com", "s", &seriesEnd{Parts: 1, CRD: "clusters", Whole: true}
	entry := entriesOf([]part{first})[0]
	job := func(user, crd string, uid types.UID, group string) Job {
		return Job{User: user, Groups: sets.New(group), Items: []Item{{CRD: &model.CRD{Name: crd, UID: uid}, Whole: true}}}
	}
	for name, tc := range map[string]struct {
		job   Job
		after time.Duration
		want  bool
	}{
		"the operator's next CRD":      {job("admin", "machines.example.com", "machines", "example.com"), sharedFor, true},
		"too late":                     {job("admin", "machines.example.com", "machines", "example.com"), 2 * sharedFor, false},
		"by another user":              {job("other", "machines.example.com", "machines", "example.com"), 0, false},
		"another operator's":           {job("admin", "things.example.org", "things", "example.org"), 0, false},
		"the same CRD, made again":     {job("admin", "clusters.example.com", "again", "example.com"), 0, false},
		"the same CRD, at a later try": {job("other", "clusters.example.com", "clusters", "example.com"), reusedFor, true},
	} {
		if got := tc.job.belongsTo(entry, now.Add(tc.after)); got != tc.want {
			t.Errorf("%s: got %t", name, got)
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
