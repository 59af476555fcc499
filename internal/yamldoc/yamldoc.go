// Package yamldoc reads the documents of a YAML file that a person may have edited.
package yamldoc

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"

	"sigs.k8s.io/yaml"
)

// Document is one non-empty document.
type Document struct {
	JSON []byte
	// Line is where the document starts in the file, counted from 1.
	Line int
}

// The parser reads one document and silently drops what follows, so this must miss no separator.
var separator = regexp.MustCompile(`^(---|\.\.\.)([ \t]*\n|[ \t]|$)`)

// Split returns the documents of data. An error names the line in the file.
func Split(data []byte) ([]Document, error) {
	data = bytes.ReplaceAll(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	var documents []Document
	start, startLine, offset, line := 0, 1, 0, 0
	flush := func(end int) error {
		converted, err := toJSON(data[start:end], startLine)
		if err == nil && string(converted) != "null" {
			documents = append(documents, Document{JSON: converted, Line: startLine})
		}
		return err
	}
	for current := range bytes.Lines(data) {
		line++
		if mark := separator.Find(current); mark != nil {
			if err := flush(offset); err != nil {
				return nil, err
			}
			start, startLine = offset+len(mark), line+bytes.Count(mark, []byte("\n"))
		}
		offset += len(current)
	}
	if err := flush(len(data)); err != nil {
		return nil, err
	}
	return documents, nil
}

func toJSON(document []byte, line int) ([]byte, error) {
	// YAML 1.1 forbids characters that JSON strings may hold, so JSON is taken as it is.
	if json.Valid(document) {
		return bytes.TrimSpace(document), nil
	}
	converted, err := yaml.YAMLToJSONStrict(document)
	if err == nil {
		return converted, nil
	}
	// The parser counts lines from the start of its input.
	if _, inFile := yaml.YAMLToJSONStrict(append(bytes.Repeat([]byte("\n"), line-1), document...)); inFile != nil {
		err = inFile
	}
	return nil, fmt.Errorf("in the document that starts at line %d: %w", line, err)
}
