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
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
)

// ErrTooLarge is the error for an object that no Secret can hold.
var ErrTooLarge = errors.New("an object is too large for a snapshot Secret, even when compressed")

// maxChunk leaves room in a Secret for the header.
const (
	maxHeader = 256
	maxChunk  = corev1.MaxSecretSize - maxHeader
)

// chunk is some objects as one gzip member. Members can be joined, so a part grows by whole chunks.
type chunk struct {
	compressed []byte
	objects    []*objects.Packed
	count      int
}

// size is the most that the chunk takes as a part.
func (c chunk) size() int64 { return int64(len(c.compressed)) + maxHeader }

func compress(write func(io.Writer) error) ([]byte, error) {
	var compressed bytes.Buffer
	zip := gzip.NewWriter(&compressed)
	err := errors.Join(write(zip), zip.Close())
	return compressed.Bytes(), err
}

// chunksOf splits objects until each chunk fits a Secret. It returns those that do beside ErrTooLarge.
func chunksOf(all []*objects.Packed) ([]chunk, error) {
	if len(all) == 0 {
		return nil, nil
	}
	compressed, err := compress(func(w io.Writer) error { return writeManifests(w, all) })
	switch {
	case err != nil:
		return nil, err
	case len(compressed) <= maxChunk:
		return []chunk{{compressed: compressed, objects: all, count: len(all)}}, nil
	case len(all) == 1:
		return nil, ErrTooLarge
	}
	first, firstErr := chunksOf(all[:len(all)/2])
	second, secondErr := chunksOf(all[len(all)/2:])
	return append(first, second...), cmp.Or(firstErr, secondErr)
}

// put stores a chunk as a part. It is named by its content, so a retry stores nothing twice.
func (s Store) put(ctx context.Context, p part, content chunk) (part, error) {
	header, err := compress(func(w io.Writer) error { return writeHeader(w, content.count) })
	if err != nil {
		return p, err
	}
	data := slices.Concat(header, content.compressed)
	digest := sha256.Sum256(append([]byte(p.Series), data...))
	p.name = fmt.Sprintf("%s-%x", p.operation.Name, digest[:6])
	p.objects = content.count
	p.Bytes = int64(len(data))
	p.Written = time.Now().UTC()
	// Neither has a value that JSON lacks.
	operation, _ := json.Marshal(p.operation)
	position, _ := json.Marshal(p.position)
	_, err = s.secrets().Create(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Name:   p.name,
			Labels: map[string]string{names.Snapshot: "true"},
			Annotations: map[string]string{
				crdAnnotation: p.crd, countAnnotation: strconv.Itoa(p.objects), operationAnnotation: string(operation), partAnnotation: string(position),
			},
		},
		Immutable: new(true),
		Data:      map[string][]byte{dataKey: data},
	}, metav1.CreateOptions{FieldManager: names.Product})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return p, fmt.Errorf("writing a snapshot Secret: %w", err)
	}
	return p, nil
}

// Definitions reads a CRD and some Namespaces whole, without those that are gone.
func Definitions(ctx context.Context, clients *kube.Clients, crd string, namespaces ...string) ([]*objects.Packed, error) {
	var found []*objects.Packed
	for i, name := range append([]string{crd}, namespaces...) {
		resource := corev1.SchemeGroupVersion.WithResource("namespaces")
		if i == 0 {
			resource = kube.CRDResource
		}
		object, err := objects.Client{Clients: clients}.Get(ctx, resource, metav1.NamespaceNone, name)
		if kube.IgnoreNotFound(err) != nil {
			return nil, fmt.Errorf("reading %s %s: %w", resource.Resource, name, err)
		}
		if err == nil {
			found = append(found, object)
		}
	}
	return found, nil
}

// putDefinitions stores what a restore must create before the objects of a CRD. The objects are
// checked for room, with these parts counted. deleted, if not nil, is one of them as it was before its deletion.
func (s Store) putDefinitions(ctx context.Context, template part, crd string, namespaces []string, deleted *objects.Packed) (written []part, err error) {
	definitions, err := Definitions(ctx, s.Clients, crd, namespaces...)
	if err != nil {
		return nil, err
	}
	if deleted != nil {
		isSame := func(live *objects.Packed) bool { return live.Kind == deleted.Kind && live.Name == deleted.Name }
		definitions = append(slices.DeleteFunc(definitions, isSame), deleted)
	}
	chunks, err := chunksOf(definitions)
	for _, content := range chunks {
		p, putErr := s.put(ctx, template, content)
		written = append(written, p)
		err = cmp.Or(err, putErr)
	}
	return written, err
}

// Append adds some objects of a CRD, and the CRD, to an operation's snapshot. Unlike a Job it takes what fits, and
// returns the objects that are saved, also beside an error about the others.
func (s Store) Append(ctx context.Context, operation Operation, crd string, all []*objects.Packed) (saved []*objects.Packed, err error) {
	chunks, err := chunksOf(all)
	room := claim{mayEvict: true}
	for _, content := range chunks {
		putErr := s.checkRoom(ctx, operation, room, content.size())
		if putErr == nil && len(saved) == 0 {
			_, putErr = s.putDefinitions(ctx, part{operation: operation}, crd, nil, nil)
		}
		if putErr == nil {
			_, putErr = s.put(ctx, part{operation: operation, crd: crd}, content)
		}
		if putErr == nil {
			saved = append(saved, content.objects...)
		}
		err = cmp.Or(err, putErr)
	}
	if len(saved) > 0 {
		err = cmp.Or(err, s.evict(ctx, operation, room))
	}
	return saved, err
}
