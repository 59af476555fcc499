// Package snapshot saves objects before lifeguard removes them, and reads them back.
package snapshot

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"strconv"

	"github.com/crd-lifeguard/crd-lifeguard/internal/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/yamldoc"
)

const format = 1

// maxFile is above 100,000 objects of 5 kB.
const maxFile = 1 << 30

// The count lets a reader notice a file that was cut between two objects.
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
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(plain); err != nil {
		return nil, fmt.Errorf("encoding %s: %w", objects.Name(object), err)
	}
	return document.Bytes(), nil
}

// Write writes a snapshot of the objects.
func Write(w io.Writer, all []*objects.Object) error {
	if _, err := fmt.Fprintf(w, headerText, format, len(all)); err != nil {
		return err
	}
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

// Read returns every object of a snapshot or of any file of manifests, or an error that says where
// the file is damaged.
func Read(r io.Reader) ([]*objects.Object, error) {
	data, err := yamldoc.Read(r, maxFile)
	if err != nil {
		return nil, err
	}
	// Snapshots that were joined into one file have a header each.
	promised, headers := 0, header.FindAllSubmatch(data, -1)
	for _, match := range headers {
		if string(match[1]) != strconv.Itoa(format) {
			return nil, fmt.Errorf("snapshot format %s is not known to this release", match[1])
		}
		count, _ := strconv.Atoi(string(match[2]))
		promised += count
	}
	documents, err := yamldoc.Split(data)
	if err != nil {
		return nil, err
	}
	all := make([]*objects.Object, len(documents))
	for i, document := range documents {
		all[i] = &objects.Object{}
		// The decoder's own error would print the whole document.
		if all[i].UnmarshalJSON(document.JSON) != nil || all[i].GetAPIVersion() == "" || all[i].GetName() == "" {
			return nil, fmt.Errorf("the document that starts at line %d is not an object with apiVersion, kind and metadata.name", document.Line)
		}
	}
	switch {
	case len(headers) > 0 && promised != len(all):
		return nil, fmt.Errorf("its header promises %d objects, but it ends at line %d with %d; if you edited it, remove the header",
			promised, bytes.Count(data, []byte("\n")), len(all))
	case len(all) == 0:
		return nil, errors.New("it holds no object")
	}
	return all, nil
}
