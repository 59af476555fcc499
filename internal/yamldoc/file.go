package yamldoc

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ErrTooLarge is the error for text past the limit.
var ErrTooLarge = errors.New("larger than the limit")

// Read returns the text of r as UTF-8 without a byte order mark. It refuses more than limit bytes.
func Read(r io.Reader, limit int64) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(encoding.UTF8Validator)), limit+1))
	switch {
	case errors.Is(err, encoding.ErrInvalidUTF8):
		return nil, fmt.Errorf("line %d is not UTF-8; save the file in that encoding", bytes.Count(data, []byte("\n"))+1)
	case err != nil:
		return nil, err
	case int64(len(data)) > limit:
		return nil, fmt.Errorf("%w of %d MiB", ErrTooLarge, limit>>20)
	case !utf8.Valid(data):
		return nil, errors.New("it is not UTF-8 throughout; save the file in that encoding")
	}
	return data, nil
}
