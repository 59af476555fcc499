package helm

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

func plain(record string) []byte { return base64.StdEncoding.AppendEncode(nil, []byte(record)) }

func zipped(record string) []byte {
	var buffer bytes.Buffer
	zip := gzip.NewWriter(&buffer)
	_, _ = zip.Write([]byte(record))
	_ = zip.Close()
	return plain(buffer.String())
}

const crd = `apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: `

var sample = `{"name":"r","namespace":"ns","info":{"deleted":"2027-01-02T10:00:00.5+01:00"},"config":{"secret":"hunter2"},` +
	`"manifest":"---\n# Source: a\r\nkind: Service\r\napiVersion: v1\r\nmetadata: {name: s}\r\n--- # empty\n---\n` +
	crd + `kept.g.io, annotations: {helm.sh/resource-policy: ''}}\n---\n` +
	`kind: List\nitems: [{kind: Secret, apiVersion: v1, metadata: {name: '1', namespace: other}}]\n",` +
	`"hooks":[{"events":["pre-delete"],"last_run":{"phase":"Running","started_at":"2027-01-02T09:00:00.4Z"},"manifest":"kind: Job\nmetadata: {generateName: a-}"},` +
	`{"events":["pre-delete"],"delete_policies":["hook-failed"],"last_run":{"phase":"Running","started_at":"2027-01-02T09:00:00.6Z"},"manifest":"kind: Role\nmetadata: {name: b}"},` +
	`{"events":["pre-install"],"manifest":"` + crd + `hook.g.io}"}],` +
	`"chart":{"files":[{"name":"README.md","data":"Ww=="},{"name":"crds/sub/a.YML","data":"` +
	string(plain("\uFEFF"+strings.ReplaceAll(crd, `\n`, "\n")+"shipped.g.io}")) + `"}]}}`

func TestContents(t *testing.T) {
	object := func(kind, namespace, name string) model.ObjectRef {
		return model.ObjectRef{GroupKind: schema.GroupKind{Kind: kind}, Namespace: namespace, Name: name}
	}
	definition := func(name string) model.ObjectRef {
		return model.ObjectRef{GroupKind: model.CRDKind, Namespace: "ns", Name: name}
	}
	want := Contents{
		Deleted:     []model.ObjectRef{object("Service", "ns", "s"), object("Secret", "other", "1")},
		Kept:        []model.ObjectRef{definition("kept.g.io")},
		ShippedCRDs: sets.New("kept.g.io", "hook.g.io", "shipped.g.io"),
		Hooks: []Hook{
			// An earlier attempt left this one "Running".
			{ObjectRef: object("Job", "ns", "a-"), Generated: true, Events: []Event{PreDelete}, Replaced: true},
			{ObjectRef: object("Role", "ns", "b"), Events: []Event{PreDelete}, Running: true},
			{ObjectRef: definition("hook.g.io"), Events: []Event{"pre-install"}, Replaced: true},
		},
	}
	for _, value := range [][]byte{plain(sample), zipped(sample)} {
		record, err := Decode(value)
		if err != nil || !record.StartsHook(PreDelete) || record.StartsHook(PostDelete) {
			t.Fatalf("got %+v, %v", record, err)
		}
		got, err := record.Contents()
		if diff := cmp.Diff(want, got, cmpopts.IgnoreUnexported(Contents{})); diff != "" || err != nil {
			t.Errorf("%v\n%s", err, diff)
		}
	}
}

func TestBadRecords(t *testing.T) {
	for name, tc := range map[string]struct {
		value []byte
		want  error
	}{
		"empty":      {nil, ErrCorrupt},
		"cut":        {zipped(sample)[:80], ErrCorrupt},
		"mistyped":   {plain(`{"name":["hunter2"]}`), ErrCorrupt},
		"bomb":       {zipped(`{"config":"` + strings.Repeat("x", maxRecord)), ErrTooLarge},
		"many hooks": {zipped(`{"hooks":[` + strings.Repeat("{},", maxList) + "{}]}"), errLongList},
	} {
		if _, err := Decode(tc.value); !errors.Is(err, tc.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %v", name, err, tc.want)
		}
	}
}

func TestKeysAfterTheSpecAndDocumentsOfManyNodes(t *testing.T) {
	record := &Record{Namespace: "ns", Manifest: "kind: A\nspec: {}\nmetadata: {name: late}\napiVersion: v1"}
	if contents, err := record.Contents(); err != nil || len(contents.Deleted) != 1 || contents.Deleted[0].Name != "late" {
		t.Errorf("got %+v, %v", contents, err)
	}
	record.Manifest = "x: [" + strings.Repeat("1,", maxIndicators) + "]"
	if _, err := record.Contents(); err == nil || !strings.Contains(err.Error(), "250000 nodes") {
		t.Errorf("got %v", err)
	}
}

func FuzzRecord(f *testing.F) {
	f.Add(sample, true)
	f.Add(string(zipped(sample)), false)
	f.Fuzz(func(t *testing.T, value string, encode bool) {
		if encode {
			value = string(plain(value))
		}
		record, err := Decode([]byte(value))
		if err == nil {
			if !record.Owner().Exists() {
				t.Fatalf("accepted release %q", record.Owner())
			}
			_, err = record.Contents()
		}
		if err != nil && (strings.Contains(err.Error(), "hunter2") || !errors.Is(err, ErrCorrupt) && !errors.Is(err, ErrTooLarge) && !errors.Is(err, errLongList)) {
			t.Fatalf("unexpected error: %v", err)
		}
	})
}
