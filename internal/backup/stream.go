package backup

import (
	"bufio"
	"cmp"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
)

// unfinished is the count in the header of a file until it is closed, so that one that was cut off is refused.
const unfinished = 999_999_999

// File is a snapshot that is being written to the working folder. Only the user can read it.
type File struct {
	file     *os.File
	buffered *bufio.Writer
	// Count is the objects so far.
	Count int
}

// Create starts a file with a label in its name.
func Create(label string) (*File, error) {
	file, err := os.CreateTemp(".", fmt.Sprintf("lifeguard-%s-%s-*.yaml", label, time.Now().Format("20060102-150405")))
	if err != nil {
		return nil, err
	}
	f := &File{file: file, buffered: bufio.NewWriter(file)}
	// A buffered writer keeps its first error for Close.
	_ = writeHeader(f.buffered, unfinished)
	return f, nil
}

// Name is the file's path.
func (f *File) Name() string { return f.file.Name() }

// Add writes some objects.
func (f *File) Add(all ...*objects.Packed) error {
	f.Count += len(all)
	return writeManifests(f.buffered, all)
}

// Close puts the count into the header, and syncs the file. After any failure, the given one too, it
// removes the file and returns that.
func (f *File) Close(failure error) error {
	err := cmp.Or(failure, f.buffered.Flush())
	if err == nil {
		width := len(fmt.Sprintf(headerText, format, unfinished)) - 1
		_, err = f.file.WriteAt(fmt.Appendf(nil, "%-*s", width, strings.TrimSpace(fmt.Sprintf(headerText, format, f.Count))), 0)
	}
	err = cmp.Or(err, f.file.Sync(), f.file.Close())
	if err != nil {
		_ = os.Remove(f.Name())
	}
	return err
}
