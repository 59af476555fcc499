package rawjson

import (
	"bytes"
	"iter"
	"slices"
)

// Cursor walks JSON that has been validated. It checks nothing, which makes it several times faster than a Reader.
// On any other input it ends, with no meaning.
type Cursor struct {
	input []byte
	at    int
}

// At returns a cursor before a value.
func At(value []byte) Cursor { return Cursor{input: value} }

// Peek returns the first byte of the next token, or 0 at the end.
func (c *Cursor) Peek() byte {
	for ; c.at < len(c.input); c.at++ {
		if b := c.input[c.at]; b > ' ' && b != ',' && b != ':' {
			return b
		}
	}
	return 0
}

// Enter steps into the next value, which is an object or an array.
func (c *Cursor) Enter() {
	if c.Peek() != 0 {
		c.at++
	}
}

// More reports whether the object or array goes on. If not, it steps out of it.
func (c *Cursor) More() bool {
	next := c.Peek()
	if next == '}' || next == ']' {
		c.at++
		return false
	}
	return next != 0
}

// Value returns the next value or name.
func (c *Cursor) Value() []byte {
	first := c.Peek()
	start := c.at
	switch first {
	case '"':
		c.skipString()
	case '{', '[':
		c.skipNested()
	default:
		for c.at < len(c.input) && !endsLiteral(c.input[c.at]) {
			c.at++
		}
	}
	return c.input[start:c.at:c.at]
}

func endsLiteral(b byte) bool { return b <= ' ' || b == ',' || b == '}' || b == ']' }

func (c *Cursor) skipString() {
	input, at := c.input, c.at+1
	for ; at < len(input) && input[at] != '"'; at++ {
		if input[at] == '\\' {
			at++
		}
	}
	c.at = min(at+1, len(input))
}

// skipNested returns how deeply the value is nested.
func (c *Cursor) skipNested() (deepest int) {
	for depth := 0; c.at < len(c.input); {
		switch c.input[c.at] {
		case '"':
			c.skipString()
			continue
		case '{', '[':
			depth++
			deepest = max(deepest, depth)
		case '}', ']':
			depth--
		}
		c.at++
		if depth == 0 {
			break
		}
	}
	return deepest
}

// Depth is how many objects and arrays lie inside each other in a valid value.
func Depth(value []byte) int {
	c := At(bytes.TrimSpace(value))
	return c.skipNested()
}

// Members gives the quoted name and the value of each member of a valid object. Any other value has none.
func Members(object []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(quotedName, value []byte) bool) {
		c := At(object)
		if c.Peek() != '{' {
			return
		}
		c.Enter()
		for c.More() {
			if !yield(c.Value(), c.Value()) {
				return
			}
		}
	}
}

// WithoutMetadata appends a valid object without one member of its metadata.
func WithoutMetadata(out, object []byte, field string) []byte {
	out = append(slices.Grow(out, len(object)), '{')
	for name, value := range Members(object) {
		if string(Unquote(name)) != "metadata" || !bytes.HasPrefix(value, []byte("{")) {
			out = Member(out, name, value)
			continue
		}
		out = append(Member(out, name, nil), '{')
		for name, value := range Members(value) {
			if string(Unquote(name)) != field {
				out = Member(out, name, value)
			}
		}
		out = append(out, '}')
	}
	return append(out, '}')
}
