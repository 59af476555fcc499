// Package backup saves objects as snapshots, in files or in Secrets, and lists and expires the Secrets.
package backup

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"regexp"
	"strconv"
	"unicode/utf8"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
)

const format = 1

// maxIndented is deeper than any real object. Indentation grows with the square of the depth.
const maxIndented = 64

// unsafeInYAML are characters that JSON allows, and that YAML forbids or takes for line breaks.
var unsafeInYAML = regexp.MustCompile(`[\x{7f}-\x{9f}\x{feff}\x{fffe}\x{ffff}]`)

// headerText starts a snapshot. The count lets a reader notice a file that was cut between two objects.
const headerText = "# crd-lifeguard snapshot, format %d, objects: %d\n"

var header = regexp.MustCompile(`(?m)^# crd-lifeguard snapshot, format (\d+), objects: (\d+)\s*$`)

// Manifest is one object as a YAML document. It is in YAML's JSON syntax, which keeps every string,
// key and number exactly.
func Manifest(object *objects.Object) ([]byte, error) {
	plain := maps.Clone(object.Object)
	if metadata, ok := plain["metadata"].(map[string]any); ok {
		metadata = maps.Clone(metadata)
		// With these, kubectl create would refuse the manifest or bring back stale owners of fields.
		delete(metadata, "resourceVersion")
		delete(metadata, "managedFields")
		plain["metadata"] = metadata
	}
	document := bytes.NewBufferString("---\n")
	encoder := json.NewEncoder(document)
	if _, depth := measure(plain); depth <= maxIndented {
		encoder.SetIndent("", "  ")
	}
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(plain); err != nil {
		return nil, fmt.Errorf("encoding %s: %w", objects.Name(object), err)
	}
	if !bytes.ContainsFunc(document.Bytes(), func(r rune) bool { return r >= 0x7f }) {
		return document.Bytes(), nil
	}
	return unsafeInYAML.ReplaceAllFunc(document.Bytes(), func(character []byte) []byte {
		r, _ := utf8.DecodeRune(character)
		return fmt.Appendf(nil, `\u%04x`, r)
	}), nil
}

func writeHeader(w io.Writer, count int) error {
	_, err := fmt.Fprintf(w, headerText, format, count)
	return err
}

func writeManifests(w io.Writer, all []*objects.Object) error {
	for _, object := range all {
		document, err := Manifest(object)
		if err != nil {
			return err
		}
		if _, err := w.Write(document); err != nil {
			return err
		}
	}
	return nil
}

// Promised returns how many objects the headers in a file promise, and whether there is any header.
// Snapshots that were joined into one file have a header each.
func Promised(data []byte) (count int, found bool, err error) {
	for line := range bytes.Lines(data) {
		if line[0] != '#' {
			continue
		}
		for _, match := range header.FindAllSubmatch(line, -1) {
			if string(match[1]) != strconv.Itoa(format) {
				return 0, true, fmt.Errorf("snapshot format %s is not known to this release", match[1])
			}
			objects, _ := strconv.Atoi(string(match[2]))
			count += objects
			found = true
		}
	}
	return count, found, nil
}
