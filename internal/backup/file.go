// Package backup saves objects as snapshots, in files or in Secrets, and lists and expires the Secrets.
package backup

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/crd-lifeguard/crd-lifeguard/conversion/rawjson"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
)

const format = 1

// maxIndented is deeper than any real object. Indentation grows with the square of the depth.
const maxIndented = 64

// How a manifest is laid out. No object that was read has a name twice.
var (
	compact  = jsontext.AllowDuplicateNames(true)
	indented = json.JoinOptions(compact, jsontext.WithIndent("  "))
)

// unsafeInYAML are characters that JSON allows, and that YAML forbids or takes for line breaks.
var unsafeInYAML = regexp.MustCompile(`[\x{7f}-\x{9f}\x{2028}\x{2029}\x{feff}\x{fffe}\x{ffff}]`)

// headerText starts a snapshot. The count lets a reader notice a file that was cut between two objects.
const headerText = "# crd-lifeguard snapshot, format %d, objects: %d\n"

var header = regexp.MustCompile(`(?m)^# crd-lifeguard snapshot, format (\d+), objects: (\d+)\s*$`)

// Manifest is one object as a YAML document. It is in YAML's JSON syntax, which keeps every string,
// key and number exactly.
func Manifest(object *objects.Packed) ([]byte, error) {
	// With that, kubectl create would refuse the manifest.
	plain := rawjson.WithoutMetadata(nil, object.JSON(), "resourceVersion")
	options := compact
	if rawjson.Depth(plain) <= maxIndented {
		options = indented
	}
	document, err := jsontext.AppendFormat(append(make([]byte, 0, 3*len(plain)), "---\n"...), plain, options)
	if err != nil {
		return nil, fmt.Errorf("encoding %s: %w", objects.Name(object), err)
	}
	document = append(document, '\n')
	if !slices.ContainsFunc(document, func(b byte) bool { return b >= 0x7f }) {
		return document, nil
	}
	return unsafeInYAML.ReplaceAllFunc(document, func(character []byte) []byte {
		r, _ := utf8.DecodeRune(character)
		return fmt.Appendf(nil, `\u%04x`, r)
	}), nil
}

func writeHeader(w io.Writer, count int) error {
	_, err := fmt.Fprintf(w, headerText, format, count)
	return err
}

func writeManifests(w io.Writer, all []*objects.Packed) error {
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

// Promised returns how many objects a line promises, if it is a header. Snapshots that were joined into one file have
// a header each.
func Promised(line []byte) (count int, isHeader bool, err error) {
	if !bytes.HasPrefix(line, []byte("#")) {
		return 0, false, nil
	}
	match := header.FindSubmatch(line)
	if match == nil {
		return 0, false, nil
	}
	if string(match[1]) != strconv.Itoa(format) {
		return 0, true, fmt.Errorf("snapshot format %s is not known to this release", match[1])
	}
	count, _ = strconv.Atoi(string(match[2]))
	return count, true, nil
}
