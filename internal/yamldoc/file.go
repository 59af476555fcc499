package yamldoc

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ErrTooLarge is the error for text past the limit.
var ErrTooLarge = errors.New("larger than the limit")

// Text gives r as UTF-8 without a byte order mark. The second check is for what follows a mark of UTF-8.
func Text(r io.Reader) io.Reader {
	return transform.NewReader(r, transform.Chain(unicode.BOMOverride(encoding.UTF8Validator), encoding.UTF8Validator))
}

// explain words the failure of a read from Text.
func explain(err error, line int) error {
	if errors.Is(err, encoding.ErrInvalidUTF8) {
		return fmt.Errorf("line %d is not UTF-8; save the file in that encoding", line)
	}
	return err
}

// Read returns the text of r as UTF-8 without a byte order mark. It refuses more than limit bytes.
func Read(r io.Reader, limit int64) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(Text(r), limit+1))
	switch {
	case err != nil:
		return nil, explain(err, bytes.Count(data, []byte("\n"))+1)
	case int64(len(data)) > limit:
		return nil, fmt.Errorf("%w of %d MiB", ErrTooLarge, limit>>20)
	}
	return data, nil
}
