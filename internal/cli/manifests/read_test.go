package manifests

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"

	"github.com/crd-lifeguard/crd-lifeguard/internal/backup"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/yamldoc"
)

// Snapshots are kept, so this text must stay readable for good.
const formatOne = `# crd-lifeguard snapshot, format 1, objects: 1
---
{
  "apiVersion": "g/v1",
  "kind": "K",
  "metadata": {
    "name": "n"
  },
  "spec": {
    "<<": "yes\n---\n",
    "big": 9007199254740993
  }
}
`

func saved() *objects.Object {
	return &objects.Object{Object: map[string]any{
		"apiVersion": "g/v1", "kind": "K", "metadata": map[string]any{"name": "n"},
		"spec": map[string]any{"<<": "yes\n---\n", "big": int64(9007199254740993)},
	}}
}

// written is the backup of one object, without the spaces that pad its header.
func written(t *testing.T, object *objects.Object) string {
	t.Helper()
	t.Chdir(t.TempDir())
	packed, err := objects.Pack(object)
	if err != nil {
		t.Fatal(err)
	}
	file, err := backup.Create("test")
	if err == nil {
		err = file.Close(file.Add(packed))
	}
	if err != nil {
		t.Fatal(err)
	}
	data, err := os.ReadFile(file.Name())
	if err != nil {
		t.Fatal(err)
	}
	header, rest, _ := strings.Cut(string(data), "\n")
	return strings.TrimRight(header, " ") + "\n" + rest
}

// readBothWays reads a text as a pipe, and a byte at a time as a file. The two must agree.
func readBothWays(t *testing.T, text string) ([]*objects.Object, error) {
	t.Helper()
	piped, pipeErr := Read(strings.NewReader(text))
	all, err := read(iotest.OneByteReader(yamldoc.Text(strings.NewReader(text))))
	if len(piped) != len(all) || fmt.Sprint(pipeErr) != fmt.Sprint(err) {
		t.Errorf("a pipe gives %d objects and %v, and a file %d and %v", len(piped), pipeErr, len(all), err)
	}
	if err != nil {
		return nil, err
	}
	unpacked := make([]*objects.Object, len(all))
	for i, object := range all {
		if unpacked[i], err = object.Open().Unpack(); err != nil {
			t.Fatal(err)
		}
	}
	return unpacked, nil
}

func TestTheFormat(t *testing.T) {
	live := saved()
	live.SetResourceVersion("7")
	if file := written(t, live); file != formatOne || live.GetResourceVersion() != "7" {
		t.Errorf("got\n%s", file)
	}
}

func utf16(s string) string {
	encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s)
	return encoded
}

func TestASnapshotKeepsWhatYAMLAndKubectlWouldMisread(t *testing.T) {
	object := saved()
	object.Object["items"] = []any{"a\u007f\u0085\ufeff \u2028 b"}
	file := written(t, object)
	var asYAML struct{ Items []string }
	if err := yaml.Unmarshal([]byte(file), &asYAML); err != nil || asYAML.Items[0] != "a\u007f\u0085\ufeff \u2028 b" {
		t.Errorf("as YAML: %v, %q", err, asYAML.Items)
	}
	// Release 0.1.0 wrote these characters as they are.
	released := strings.NewReplacer(`\u007f`, "\u007f", `\u0085`, "\u0085", `\ufeff`, "\ufeff").Replace(file)
	for _, text := range []string{file, released} {
		got, err := readBothWays(t, text)
		if diff := cmp.Diff([]*objects.Object{object}, got); err != nil || diff != "" {
			t.Errorf("%v\n%s", err, diff)
		}
	}
}

const (
	inJSON = `{"apiVersion":"g/v1","kind":"K","metadata":{"name":"n"}}` + "\n"
	inYAML = "apiVersion: g/v1\nkind: K\nmetadata: {name: y1}\n"
)

func TestEveryObjectOfAFileIsRead(t *testing.T) {
	for name, file := range map[string]string{
		"a JSON stream":             inJSON + inJSON + inJSON,
		"one after a comment":       "# saved\n\n" + inJSON + inJSON + inJSON,
		"a stream, then YAML":       inJSON + inJSON + "---\n" + inYAML,
		"ends of documents":         inYAML + "...\n" + inYAML + "...\n---\n" + inJSON,
		"a List in YAML":            "apiVersion: v1\nkind: List\nitems:\n- " + inJSON + "- " + inJSON + "- " + inJSON,
		"a typed list, as from API": `{"apiVersion":"g/v1","kind":"KList","items":[{"metadata":{"name":"a"}},{"metadata":{"name":"b"}},` + inJSON + `]}`,
	} {
		if got, err := readBothWays(t, file); err != nil || len(got) != 3 {
			t.Errorf("%s: got %d objects and %v", name, len(got), err)
		}
	}
}

func TestAFileAsUsersSaveIt(t *testing.T) {
	for name, file := range map[string]string{
		"clean":                             formatOne,
		"CRLF and a BOM":                    "\uFEFF" + strings.ReplaceAll(formatOne, "\n", "\r\n"),
		"CR":                                "# first\r---\r---\r" + strings.ReplaceAll(formatOne, "\n", "\r"),
		"an object on the separator's line": "---\n" + strings.Replace(formatOne, "---\n{", "--- {", 1),
		"empty documents":                   "---\n" + formatOne + "---\n# nothing\n---\n",
		"a comment":                         strings.Replace(formatOne, "\n{", "\n# keep this\n{", 1),
		"UTF-16":                            utf16(formatOne),
		"a List":                            `{"apiVersion":"v1","kind":"List","items":[` + strings.SplitN(formatOne, "\n", 3)[2] + `]}`,
		"no header":                         strings.SplitN(formatOne, "\n", 3)[2],
	} {
		got, err := readBothWays(t, file)
		if diff := cmp.Diff([]*objects.Object{saved()}, got); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
}

func TestDamageIsPlaced(t *testing.T) {
	for want, file := range map[string]string{
		"starts at line 16: yaml: line 2":                   formatOne + strings.Replace(formatOne, `"spec": {`, `"spec": {]`, 1) + "x",
		"promises 2 objects, but it ends at line 13 with 1": strings.Replace(formatOne, "objects: 1", "objects: 2", 1),
		"starts at line 3 is not an object":                 strings.Replace(formatOne, `"kind"`, `"kin"`, 1),
		"line 1: more follows its end":                      "{apiVersion: g/v1, kind: K, metadata: {name: a}}\n" + inJSON,
		"line 3: more follows its end":                      "\n---\n" + inJSON + inJSON + inJSON[:20],
		`key "kind" already set`:                            inYAML + inYAML,
		"line 3 is not UTF-8":                               strings.Replace(inYAML, "y1", "Andr\xe9", 1),
		"line 2 is not UTF-8":                               "\uFEFF# saved\n# Andr\xe9\n",
		"line 2 is not an object":                           inJSON + `{"data":"hunter2"}`,
		`"version" among the labels`:                        strings.Replace(inYAML, "y1", "y1, labels: {version: 2}", 1),
		`"paused" among the annotations`:                    "apiVersion: v1\nkind: List\nitems: [{apiVersion: g/v1, kind: K, metadata: {name: a, annotations: {paused: true}}}]",
		`unknown field "lables"`:                            strings.Replace(inYAML, "y1", "y1, lables: {}", 1),
		"format 2 is not known":                             strings.Replace(formatOne, "format 1", "format 2", 1),
	} {
		if _, err := readBothWays(t, file); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
