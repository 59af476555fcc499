package helm

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// Status is the state that Helm gives a revision.
type Status string

// The states that lifeguard tells apart.
const (
	PendingInstall  Status = "pending-install"
	PendingUpgrade  Status = "pending-upgrade"
	PendingRollback Status = "pending-rollback"
	Uninstalling    Status = "uninstalling"
	Uninstalled     Status = "uninstalled"
)

// maxRecord bounds a decompressed record. A stored one is at most 768 KiB of gzip, and the schemas
// of CRDs, the most repetitive real content, shrink about twentyfold.
const maxRecord = 32 << 20

// Errors never quote a record: it holds the release's secrets.
var (
	ErrCorrupt  = errors.New("the release record is corrupt")
	ErrTooLarge = fmt.Errorf("the release record expands to more than %d MiB", maxRecord>>20)
)

// Record is what lifeguard needs of one revision. Anyone who may write a Secret can forge one.
type Record struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	Revision  int    `json:"version"`
	Info      struct {
		Status Status `json:"status"`
		// Deleted is stamped once per run of helm uninstall, so it identifies the attempt.
		Deleted string `json:"deleted"`
	} `json:"info"`
	Manifest string `json:"manifest"`
	Hooks    []hook `json:"hooks"`
	Chart    struct {
		Files []chartFile `json:"files"`
	} `json:"chart"`
}

type chartFile struct {
	Name string `json:"name"`
	Data []byte `json:"data"`
}

// Owner is the release, whose namespace need not be the record's.
func (r *Record) Owner() model.Owner { return model.Release(r.Namespace, r.Name) }

// Decode reads the value of a record's "release" key: JSON, usually gzipped, in base64.
func Decode(value []byte) (*Record, error) {
	raw := bufio.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(value)))
	var plain io.Reader = raw
	if magic, _ := raw.Peek(2); bytes.Equal(magic, []byte{0x1f, 0x8b}) {
		unzipped, err := gzip.NewReader(raw)
		if err != nil {
			return nil, fmt.Errorf("%w: bad gzip header", ErrCorrupt)
		}
		plain = unzipped
	}
	limited := &io.LimitedReader{R: plain, N: maxRecord + 1}
	record := &Record{}
	err := json.UnmarshalRead(limited, record, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true), boundedLists)
	switch {
	case limited.N == 0:
		return nil, ErrTooLarge
	case errors.Is(err, errLongList):
		return nil, errLongList
	case err != nil:
		return nil, fmt.Errorf("%w: it is not a Helm release in base64, gzip and JSON", ErrCorrupt)
	case !record.Owner().Exists():
		return nil, fmt.Errorf("%w: it has no valid release name and namespace", ErrCorrupt)
	}
	return record, nil
}

// maxList bounds hooks, events and files: "{}" is 2 bytes of JSON but a whole struct in memory.
const maxList = 20_000

var (
	errLongList  = fmt.Errorf("the release record lists more than %d hooks or files", maxList)
	boundedLists = json.WithUnmarshalers(json.JoinUnmarshalers(bounded[hook](), bounded[chartFile](), bounded[Event](), bounded[string]()))
)

// bounded refuses a list of T as soon as it grows past maxList.
func bounded[T any]() *json.Unmarshalers {
	return json.UnmarshalFromFunc(func(decoder *jsontext.Decoder, _ *T) error {
		if kind, read := decoder.StackIndex(decoder.StackDepth()); kind == '[' && read >= maxList {
			return errLongList
		}
		return errors.ErrUnsupported
	})
}
