// Package yamldoc reads the documents of a YAML file that a person may have edited.
package yamldoc

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/go-json-experiment/json/jsontext"
	goyaml "go.yaml.in/yaml/v2"
	"sigs.k8s.io/yaml"
)

// Document is one non-empty document, or one object of a JSON stream.
type Document struct {
	JSON []byte
	// Line is where the document starts in the file, counted from 1.
	Line int
}

// separator matches the line between two documents. It must miss none, because the parser reads one
// document and silently drops what follows.
var separator = regexp.MustCompile(`^(---|\.\.\.)([ \t]*\n|[ \t]|$)`)

// Split returns the documents of data. An error names the line in the file.
func Split(data []byte) ([]Document, error) {
	data = bytes.ReplaceAll(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	var documents []Document
	start := 0
	startLine := 1
	offset := 0
	line := 0
	flush := func(end int) error {
		found, err := parse(data[start:end], startLine)
		documents = append(documents, found...)
		return err
	}
	for current := range bytes.Lines(data) {
		line++
		if mark := separator.Find(current); mark != nil {
			if err := flush(offset); err != nil {
				return nil, err
			}
			start = offset + len(mark)
			startLine = line + bytes.Count(mark, []byte("\n"))
		}
		offset += len(current)
	}
	if err := flush(len(data)); err != nil {
		return nil, err
	}
	return documents, nil
}

// parse reads what stands between two separators.
func parse(text []byte, line int) ([]Document, error) {
	// YAML 1.1 forbids characters that JSON strings may hold, so JSON is taken as it is.
	if stream, ok := parseJSON(text, line); ok {
		return stream, nil
	}
	converted, err := toJSON(text)
	if err != nil {
		// The parser counts lines from the start of its input.
		if _, inFile := toJSON(append(bytes.Repeat([]byte("\n"), line-1), text...)); inFile != nil {
			err = inFile
		}
		return nil, fmt.Errorf("in the document that starts at line %d: %w", line, err)
	}
	if string(converted) == "null" {
		return nil, nil
	}
	return []Document{{JSON: converted, Line: line}}, nil
}

var leadingComments = regexp.MustCompile(`^(\s*#[^\n]*\n)*\s*`)

// parseJSON reads one JSON object or several in a row, as jq writes them.
func parseJSON(text []byte, line int) (stream []Document, ok bool) {
	start := len(leadingComments.Find(text))
	if !bytes.HasPrefix(text[start:], []byte("{")) {
		return nil, false
	}
	decoder := jsontext.NewDecoder(bytes.NewBuffer(text[start:]))
	for counted := 0; ; {
		value, err := decoder.ReadValue()
		if err != nil {
			return stream, errors.Is(err, io.EOF)
		}
		end := start + int(decoder.InputOffset())
		line += bytes.Count(text[counted:end-len(value)], []byte("\n"))
		counted = end - len(value)
		stream = append(stream, Document{JSON: text[counted:end], Line: line})
	}
}

// ignored has the YAML parser read a document and keep nothing.
type ignored struct{}

func (*ignored) UnmarshalYAML(func(any) error) error { return nil }

// toJSON converts one YAML document. The converter would silently drop whatever follows its end.
func toJSON(text []byte) ([]byte, error) {
	decoder := goyaml.NewDecoder(bytes.NewReader(text))
	if err := decoder.Decode(&ignored{}); err == nil {
		if err := decoder.Decode(&ignored{}); !errors.Is(err, io.EOF) {
			return nil, errors.Join(errors.New("more follows its end, without a line of --- between"), err)
		}
	}
	return yaml.YAMLToJSONStrict(text)
}
