package backup

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
)

const (
	dataKey         = "snapshot.yaml.gz"
	crdAnnotation   = "crd-lifeguard.io/crd"
	countAnnotation = "crd-lifeguard.io/objects"
)

// ErrTooLarge is the error for an object that no Secret can hold.
var ErrTooLarge = errors.New("too large for a snapshot Secret even when compressed")

// Store keeps the server's snapshots as Secrets in lifeguard's namespace.
type Store struct {
	Clients   *kube.Clients
	Namespace string
}

// Entry describes one stored snapshot.
type Entry struct {
	Name    string    `json:"name"`
	CRD     string    `json:"crd"`
	Objects int       `json:"objects"`
	Created time.Time `json:"created"`
}

// Entries are the stored snapshots. Listing them reads no content.
func (s Store) Entries() kube.Source[Entry] {
	client := s.Clients.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("secrets")).Namespace(s.Namespace)
	return kube.NewSource(client, func(secret *metav1.PartialObjectMetadata) Entry {
		count, _ := strconv.Atoi(secret.Annotations[countAnnotation])
		return Entry{Name: secret.Name, CRD: secret.Annotations[crdAnnotation], Objects: count, Created: secret.CreationTimestamp.Time}
	}).Labelled(names.Snapshot)
}

// Save stores the objects in as many Secrets as they need, each a whole snapshot. It returns those
// that are saved, also beside an error about the others.
func (s Store) Save(ctx context.Context, crd string, all []*objects.Object) ([]*objects.Object, error) {
	if len(all) == 0 {
		return nil, nil
	}
	var compressed bytes.Buffer
	zip := gzip.NewWriter(&compressed)
	if err := errors.Join(Write(zip, all), zip.Close()); err != nil {
		return nil, err
	}
	if compressed.Len() > corev1.MaxSecretSize {
		if len(all) == 1 {
			return nil, fmt.Errorf("%s: %w", objects.Name(all[0]), ErrTooLarge)
		}
		half := len(all) / 2
		first, firstErr := s.Save(ctx, crd, all[:half:half])
		second, secondErr := s.Save(ctx, crd, all[half:])
		return append(first, second...), errors.Join(firstErr, secondErr)
	}
	// Named by content and day: a retry stores nothing twice, and never relies on one about to expire.
	digest := sha256.Sum256(compressed.Bytes())
	_, err := s.Clients.CoreV1().Secrets(s.Namespace).Create(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Name:        fmt.Sprintf("snapshot-%s-%x", time.Now().UTC().Format("20060102"), digest[:8]),
			Labels:      map[string]string{names.Snapshot: "true"},
			Annotations: map[string]string{crdAnnotation: crd, countAnnotation: strconv.Itoa(len(all))},
		},
		Immutable: new(true),
		Data:      map[string][]byte{dataKey: compressed.Bytes()},
	}, metav1.CreateOptions{FieldManager: names.Product})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return nil, fmt.Errorf("saving a snapshot of %s: %w", crd, err)
	}
	return all, nil
}

// Open returns the text of a stored snapshot.
func (s Store) Open(ctx context.Context, name string) (io.Reader, error) {
	secret, err := s.Clients.CoreV1().Secrets(s.Namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	plain, err := gzip.NewReader(bytes.NewReader(secret.Data[dataKey]))
	if err != nil {
		return nil, fmt.Errorf("key %s is not gzip: %w", dataKey, err)
	}
	return plain, nil
}

// Delete removes a stored snapshot. Already gone is success.
func (s Store) Delete(ctx context.Context, name string) error {
	err := s.Clients.CoreV1().Secrets(s.Namespace).Delete(ctx, name, metav1.DeleteOptions{})
	if kube.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting snapshot %s: %w", name, err)
	}
	return nil
}
