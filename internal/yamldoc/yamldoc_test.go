package yamldoc

import (
	"fmt"
	"strings"
	"testing"
	"testing/iotest"
)

// BenchmarkOneLine reads JSON on a single line in small pieces. The speed should be the same at each size.
func BenchmarkOneLine(b *testing.B) {
	for _, size := range []int{100_000, 1_000_000} {
		line := `{"text":"` + strings.Repeat("x", size) + `"}`
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			b.SetBytes(int64(len(line)))
			for b.Loop() {
				splitter := Splitter{Visit: func(Document) error { return nil }}
				if err := splitter.Split(iotest.OneByteReader(strings.NewReader(line))); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
