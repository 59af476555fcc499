// Package yamldoc reads the documents of a YAML file that a person may have edited.
package yamldoc

import (
	"bufio"
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"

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
func Split(data []byte) (documents []Document, err error) {
	splitter := Splitter{Visit: func(document Document) error {
		documents = append(documents, Document{JSON: bytes.Clone(document.JSON), Line: document.Line})
		return nil
	}}
	if err := splitter.Split(bytes.NewReader(data)); err != nil {
		return nil, err
	}
	return documents, nil
}

// Splitter holds one document in memory at a time.
type Splitter struct {
	// Visit sees each document, whose JSON it must not keep. VisitLine, if set, first sees each line.
	Visit     func(Document) error
	VisitLine func([]byte) error
	// Lines counts those that were read.
	Lines int
}

// Split reads UTF-8 text to its end, or to the first error.
func (s *Splitter) Split(r io.Reader) error {
	var text []byte
	startLine := 1
	lines := bufio.NewScanner(r)
	lines.Buffer(make([]byte, 64<<10), math.MaxInt)
	lines.Split(new(lineFinder).scan)
	for lines.Scan() {
		s.Lines++
		start := len(text)
		text = appendLine(text, lines.Bytes())
		line := text[start:]
		if s.VisitLine != nil {
			if err := s.VisitLine(line); err != nil {
				return err
			}
		}
		mark := separatorOf(line)
		// After a failed read the scanner still gives the part of a line that came before it.
		if mark == nil || lines.Err() != nil {
			continue
		}
		if err := s.flush(text[:start], startLine); err != nil {
			return err
		}
		startLine = s.Lines + bytes.Count(mark, []byte("\n"))
		text = append(text[:0], line[len(mark):]...)
	}
	if err := lines.Err(); err != nil {
		return explain(err, startLine+bytes.Count(text, []byte("\n")))
	}
	return s.flush(text, startLine)
}

func (s *Splitter) flush(text []byte, line int) error {
	documents, err := parse(text, line)
	for _, document := range documents {
		if err == nil {
			err = s.Visit(document)
		}
	}
	return err
}

func separatorOf(line []byte) []byte {
	if line[0] != '-' && line[0] != '.' {
		return nil
	}
	return separator.Find(line)
}

// lineFinder remembers how much of a line it has searched. A scanner offers all of it again after each read, and
// a file can be one line.
type lineFinder struct{ searched int }

// scan ends a line at LF, CRLF or CR, as YAML does, and keeps that ending.
func (f *lineFinder) scan(data []byte, atEOF bool) (advance int, line []byte, err error) {
	end := f.searched
	for end < len(data) && data[end] != '\n' && data[end] != '\r' {
		end++
	}
	rest := data[end:]
	if len(data) == 0 || !atEOF && (len(rest) == 0 || string(rest) == "\r") {
		f.searched = end
		return 0, nil, nil
	}
	f.searched = 0
	if bytes.HasPrefix(rest, []byte("\r\n")) {
		end++
	}
	end = min(end+1, len(data))
	return end, data[:end], nil
}

// appendLine turns the line's ending into LF.
func appendLine(text, line []byte) []byte {
	content := bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r"))
	text = append(text, content...)
	if len(content) < len(line) {
		text = append(text, '\n')
	}
	return text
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
