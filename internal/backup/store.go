package backup

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
)

const dataKey = "snapshot.yaml.gz"

// The annotations of a part. The first release wrote only the first two, and each Secret was a snapshot.
const (
	crdAnnotation       = "crd-lifeguard.io/crd"
	countAnnotation     = "crd-lifeguard.io/objects"
	operationAnnotation = "crd-lifeguard.io/operation"
	partAnnotation      = "crd-lifeguard.io/part"
)

// Store keeps the server's snapshots as Secrets in lifeguard's namespace.
type Store struct {
	Clients   *kube.Clients
	Namespace string
	// Limit is the most bytes that all snapshots together may hold. Only a writer needs it.
	Limit int64
}

// Operation is why a snapshot was taken. Its JSON is a stored format.
type Operation struct {
	Name   string `json:"name"`
	User   string `json:"user,omitempty"`
	Reason string `json:"reason,omitempty"`
	// Partial means that it took no CRD away, only some objects. A tenant can cause those, so together
	// they may use half of the limit.
	Partial bool `json:"partial,omitempty"`
}

// NewName names an operation by the day and by what tells it from others.
func NewName(identity string) string {
	digest := sha256.Sum256([]byte(identity))
	return fmt.Sprintf("snapshot-%s-%x", time.Now().UTC().Format("20060102"), digest[:8])
}

// position is where a part stands in its operation. Its JSON is a stored format.
type position struct {
	Bytes int64 `json:"bytes"`
	// Written orders the parts. Of two copies of an object, the later counts.
	Written time.Time `json:"written"`
	// Series is the same for the parts of one pass over a CRD's objects, and only the last has the End.
	Series string     `json:"series,omitempty"`
	End    *seriesEnd `json:"end,omitempty"`
	// Precaution means that no erasure rests on the part: its objects are expected to stay, or are derived.
	Precaution bool `json:"precaution,omitempty"`
}

// seriesEnd says what a whole series has.
type seriesEnd struct {
	Parts int       `json:"parts"`
	CRD   types.UID `json:"crd"`
	// Whole means that the CRD itself goes. Otherwise the series is for the objects that the Removal affects.
	Whole   bool   `json:"whole,omitempty"`
	Removal string `json:"removal"`
	// Again counts its objects of which an earlier series has an older copy.
	Again int `json:"again,omitempty"`
	// Newest is the highest resourceVersion of its objects. An object that has a higher one by now has changed.
	Newest string `json:"newest"`
}

// part is one Secret, which is a whole snapshot file by itself.
type part struct {
	name      string
	operation Operation
	// crd is empty for the part that has CRDs and Namespaces.
	crd     string
	objects int
	position
}

func (s Store) secrets() corev1client.SecretInterface { return s.Clients.CoreV1().Secrets(s.Namespace) }

// parts reads no content.
func (s Store) parts() kube.Source[part] {
	client := s.Clients.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("secrets")).Namespace(s.Namespace)
	return kube.NewSource(client, func(secret *metav1.PartialObjectMetadata) part {
		found := part{name: secret.Name, operation: Operation{Name: secret.Name}, crd: secret.Annotations[crdAnnotation]}
		found.objects, _ = strconv.Atoi(secret.Annotations[countAnnotation])
		// A part of the first release has neither annotation. Its size is a guess: a full batch of small objects.
		found.position = position{Bytes: corev1.MaxSecretSize / 16, Written: secret.CreationTimestamp.Time}
		_ = json.Unmarshal([]byte(secret.Annotations[operationAnnotation]), &found.operation)
		_ = json.Unmarshal([]byte(secret.Annotations[partAnnotation]), &found.position)
		return found
	}).Labelled(names.Snapshot)
}

// Entry describes one stored snapshot: all that one operation saved.
type Entry struct {
	Operation
	// CRD is the first of the CRDs.
	CRD     string    `json:"crd"`
	CRDs    []string  `json:"crds"`
	Objects int       `json:"objects"`
	Created time.Time `json:"created"`
	// Incomplete means that its saving is still going on, or was cut off.
	Incomplete bool `json:"incomplete,omitempty"`
	// Precaution means that its objects were expected to stay, or were derived.
	Precaution bool `json:"precaution,omitempty"`

	parts []part
}

// Entries lists the snapshots, the oldest first.
func (s Store) Entries(ctx context.Context) ([]Entry, error) {
	all, err := s.parts().List(ctx)
	if err != nil {
		return nil, fmt.Errorf("listing snapshots: %w", err)
	}
	return entriesOf(all), nil
}

func entriesOf(all []part) []Entry {
	slices.SortStableFunc(all, func(a, b part) int { return a.Written.Compare(b.Written) })
	entries := []Entry{}
	index := map[string]int{}
	for _, p := range all {
		i, found := index[p.operation.Name]
		if !found {
			i = len(entries)
			index[p.operation.Name] = i
			entries = append(entries, Entry{Operation: p.operation, Created: p.Written.Truncate(time.Second)})
		}
		entries[i].add(p)
	}
	for i, entry := range entries {
		entries[i].Precaution = !slices.ContainsFunc(entry.parts, func(p part) bool { return !p.Precaution })
		entries[i].Incomplete = slices.ContainsFunc(entry.parts, func(p part) bool { return p.Series != "" && entry.end(p.Series) == nil })
	}
	return entries
}

func (e *Entry) add(p part) {
	e.parts = append(e.parts, p)
	if p.crd == "" {
		return
	}
	e.Objects += p.objects
	if p.End != nil {
		e.Objects -= p.End.Again
	}
	e.CRD = cmp.Or(e.CRD, p.crd)
	if !slices.Contains(e.CRDs, p.crd) {
		e.CRDs = append(e.CRDs, p.crd)
	}
}

// end returns the end of a series, if all its parts are there.
func (e Entry) end(series string) *seriesEnd {
	count := 0
	var end *seriesEnd
	for _, p := range e.parts {
		if p.Series == series {
			count++
			end = cmp.Or(p.End, end)
		}
	}
	if end == nil || end.Parts != count {
		return nil
	}
	return end
}

// wholeParts returns the parts of the series that have all theirs.
func (e Entry) wholeParts() []part {
	return slices.DeleteFunc(slices.Clone(e.parts), func(p part) bool { return p.Series == "" || e.end(p.Series) == nil })
}

// Each calls read with the text of each part of a snapshot, in the order in which they were written.
func (s Store) Each(ctx context.Context, name string, read func(io.Reader) error) error {
	entries, err := s.Entries(ctx)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(entries, func(entry Entry) bool { return entry.Name == name })
	if i < 0 {
		return errors.New("it is not found in namespace " + s.Namespace)
	}
	for _, p := range entries[i].parts {
		if err := s.read(ctx, p, read); err != nil {
			return err
		}
	}
	return nil
}

func (s Store) read(ctx context.Context, p part, read func(io.Reader) error) error {
	secret, err := s.secrets().Get(ctx, p.name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	plain, err := gzip.NewReader(bytes.NewReader(secret.Data[dataKey]))
	if err != nil {
		return fmt.Errorf("key %s of Secret %s is not gzip: %w", dataKey, p.name, err)
	}
	return read(plain)
}

// delete removes some parts. Already gone is success.
func (s Store) delete(ctx context.Context, parts []part) error {
	for _, p := range parts {
		if err := s.secrets().Delete(ctx, p.name, metav1.DeleteOptions{}); kube.IgnoreNotFound(err) != nil {
			return fmt.Errorf("deleting snapshot %s: %w", p.operation.Name, err)
		}
	}
	return nil
}
