package manifests

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"k8s.io/cli-runtime/pkg/resource"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/yamldoc"
)

// maxStream is lower than maxFile: the size of a pipe or a download is known only once it is in memory.
const maxStream = 256 << 20

// Stdin is the name of standard input.
const Stdin = "-"

// Files reads the arguments of -f: files, folders, patterns, URLs and standard input.
type Files struct {
	Stdin     io.Reader
	Recursive bool
}

// Read returns the objects of one argument.
func (f Files) Read(ctx context.Context, name string) ([]*objects.Shelved, error) {
	switch {
	case name == Stdin:
		return readStream("standard input", f.Stdin)
	case strings.HasPrefix(name, "http://") || strings.HasPrefix(name, "https://"):
		return readURL(ctx, name)
	}
	paths := []string{name}
	if _, err := os.Stat(name); err != nil {
		paths, _ = filepath.Glob(name)
		if len(paths) == 0 {
			return nil, err
		}
	}
	var all []*objects.Shelved
	for _, path := range paths {
		files, err := resource.ExpandPathsToFileVisitors(nil, path, f.Recursive, resource.FileExtensions, nil)
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			found, err := readFile(file.(*resource.FileVisitor).Path)
			if err != nil {
				return nil, err
			}
			all = append(all, found...)
		}
	}
	return all, nil
}

func readFile(path string) ([]*objects.Shelved, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return readStream(path, file)
}

func readURL(ctx context.Context, url string) ([]*objects.Shelved, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", request.URL.Redacted(), response.Status)
	}
	return readStream(request.URL.Redacted(), response.Body)
}

func readStream(name string, r io.Reader) ([]*objects.Shelved, error) {
	size, known := sizeOf(r)
	var all []*objects.Shelved
	var err error
	switch {
	case size > maxFile:
		err = fmt.Errorf("%w of %d MiB", yamldoc.ErrTooLarge, maxFile>>20)
	case known:
		all, err = read(yamldoc.Text(r))
	default:
		all, err = readWhole(r, maxStream)
	}
	switch {
	case errors.Is(err, yamldoc.ErrTooLarge) && !known:
		return nil, fmt.Errorf("%s: %w; a regular file may have %d MiB", name, err, maxFile>>20)
	case err != nil:
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return all, nil
}

func sizeOf(r io.Reader) (size int64, known bool) {
	file, isFile := r.(*os.File)
	if !isFile {
		return 0, false
	}
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return 0, false
	}
	return info.Size(), true
}
