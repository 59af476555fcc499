// Package rawjson walks JSON that is already in memory, without copying or reinterpreting values.
// Numbers and strings pass through byte for byte.
package rawjson

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"slices"
	"sync"
)

// ErrNotObject is the error for a value that should have been an object.
var ErrNotObject = errors.New("not a JSON object")

// Reader is a decoder whose values are slices of its input.
type Reader struct {
	jsontext.Decoder
	input  []byte
	buffer bytes.Buffer
}

var readers = sync.Pool{New: func() any { return &Reader{} }}

// Open returns a reader of input. Close it to have it reused.
func Open(input []byte) *Reader {
	r := readers.Get().(*Reader)
	r.input = input
	r.buffer = *bytes.NewBuffer(input)
	// The API server encodes maps, which cannot repeat a name, and checking would double the cost.
	r.Reset(&r.buffer, jsontext.AllowDuplicateNames(true))
	return r
}

// Close lets go of the input.
func (r *Reader) Close() {
	r.input = nil
	r.buffer = bytes.Buffer{}
	r.Reset(&r.buffer)
	readers.Put(r)
}

// Offset is how far the input has been read.
func (r *Reader) Offset() int { return int(r.InputOffset()) }

// Value validates and returns the next value.
func (r *Reader) Value() ([]byte, error) {
	value, err := r.ReadValue()
	end := r.Offset()
	return r.input[end-len(value) : end : end], err
}

// Object reads an object. For each member it calls visit with the quoted name, and visit must read
// the value. It returns the whole object.
func (r *Reader) Object(visit func(quotedName []byte) error) ([]byte, error) {
	token, err := r.ReadToken()
	if err != nil {
		return nil, err
	}
	if token.Kind() != '{' {
		return nil, ErrNotObject
	}
	start := r.Offset() - 1
	for r.PeekKind() != '}' {
		name, err := r.Value()
		if err == nil {
			err = visit(name)
		}
		if err != nil {
			return nil, err
		}
	}
	_, err = r.ReadToken()
	return r.input[start:r.Offset()], err
}

// Array reads an array. It calls visit for each item, and visit must read it.
func (r *Reader) Array(visit func() error) error {
	token, err := r.ReadToken()
	if err != nil {
		return err
	}
	if token.Kind() != '[' {
		return errors.New("not a JSON array")
	}
	for r.PeekKind() != ']' {
		if err := visit(); err != nil {
			return err
		}
	}
	_, err = r.ReadToken()
	return err
}

// ValidateObject says why some input does not start with a valid object.
func ValidateObject(input []byte) error {
	r := Open(input)
	defer r.Close()
	value, err := r.Value()
	if err == nil && value[0] != '{' {
		return ErrNotObject
	}
	return err
}

// Unquote returns the text of a valid JSON string, or nil for any other value.
func Unquote(value []byte) []byte {
	if len(value) < 2 || value[0] != '"' {
		return nil
	}
	if bytes.IndexByte(value, '\\') < 0 {
		return value[1 : len(value)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, value)
	return text
}

// Quote appends s as a JSON string.
func Quote[S ~string | ~[]byte](out []byte, s S) []byte {
	out, _ = jsontext.AppendQuote(out, s) // Invalid UTF-8 is replaced, as the API server would.
	return out
}

// escapes has the letter that follows the backslash, for each byte of valid JSON that a string must escape.
var escapes = [256]byte{'"': '"', '\\': '\\', '\n': 'n', '\r': 'r', '\t': 't'}

// QuoteValid is Quote for a text that is valid JSON. That is full of quotes, at each of which Quote would slow down.
func QuoteValid(out, text []byte) []byte {
	at := len(out)
	out = slices.Grow(out, 2*len(text)+2)[:at+2*len(text)+2]
	out[at] = '"'
	at++
	for _, b := range text {
		if letter := escapes[b]; letter != 0 {
			out[at] = '\\'
			at++
			b = letter
		}
		out[at] = b
		at++
	}
	out[at] = '"'
	return out[:at+1]
}

// Comma appends the separator that the next member or item of an open object or array needs.
func Comma(out []byte) []byte {
	if last := out[len(out)-1]; last == '{' || last == '[' {
		return out
	}
	return append(out, ',')
}

// Member appends a member to an open object. With a nil value the caller appends one.
func Member(out, quotedName, value []byte) []byte {
	return append(append(append(Comma(out), quotedName...), ':'), value...)
}
