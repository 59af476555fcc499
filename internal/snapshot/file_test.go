package snapshot

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/crd-lifeguard/crd-lifeguard/internal/objects"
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

func TestTheFormat(t *testing.T) {
	live := saved()
	live.SetResourceVersion("7")
	var file strings.Builder
	if err := Write(&file, []*objects.Object{live}); err != nil || file.String() != formatOne || live.GetResourceVersion() != "7" {
		t.Errorf("got %v and\n%s", err, &file)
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
		"no header":                         strings.SplitN(formatOne, "\n", 3)[2],
	} {
		got, err := Read(strings.NewReader(file))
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
		"format 2 is not known":                             strings.Replace(formatOne, "format 1", "format 2", 1),
		"holds no object":                                   "",
	} {
		if _, err := Read(strings.NewReader(file)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
