package holds

import (
	"context"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
)

// mirror is the newest copy of one object that a watch, a read or a write has shown. A write starts from that copy, so
// it usually takes one request.
type mirror[O kube.Object] struct {
	client kube.Editable[O]
	name   string
	pace   *pace
	cache  *kube.Cache[O]
	// onCopy sees each new copy, in order. It must not call the mirror.
	onCopy func(O)

	mu     sync.Mutex
	object O
	// version is the resourceVersion of the copy, or empty if the object is missing.
	version string
}

// follow feeds the mirror from a watch of the object, whose key in the cache is given.
func (m *mirror[O]) follow(cache *kube.Cache[O], key string) {
	m.cache = cache
	fromWatch := func(string) {
		if object, found := cache.Get(key); found {
			m.note(object, "")
		} else if cache.Synced() {
			m.noteMissing(m.seenVersion())
		}
	}
	cache.OnChange(fromWatch)
	fromWatch("")
}

// get returns the copy, which the caller must not change.
func (m *mirror[O]) get() (object O, found bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.object, m.version != ""
}

func (m *mirror[O]) seenVersion() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.version
}

// note takes a copy that is newer than the mirror's. It also takes one from a live read that began when the mirror had
// the version before, since resourceVersions go back when etcd is restored.
func (m *mirror[O]) note(object O, before string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	order, err := resourceversion.CompareResourceVersion(object.GetResourceVersion(), m.version)
	if err != nil || order > 0 || order < 0 && before == m.version {
		m.object, m.version = object, object.GetResourceVersion()
		m.onCopy(object)
	}
}

func (m *mirror[O]) noteMissing(before string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if before == m.version {
		m.version = ""
	}
}

// fetch reads the object live.
func (m *mirror[O]) fetch(ctx context.Context) error {
	before := m.seenVersion()
	object, err := timed(ctx, m.pace, func(ctx context.Context) (O, error) { return m.client.Get(ctx, m.name, metav1.GetOptions{}) })
	switch {
	case err == nil:
		m.note(object, before)
	case apierrors.IsNotFound(err):
		m.noteMissing(before)
	}
	return err
}

// update writes a changed copy.
func (m *mirror[O]) update(ctx context.Context, changed O) error {
	return m.write(ctx, changed.GetResourceVersion(), func(ctx context.Context) (O, error) { return m.client.Update(ctx, changed, kube.Update) })
}

// write sends a request that rests on one version of the object. If that was out of date, the mirror has a newer one
// afterwards. The watch has usually brought it by then.
func (m *mirror[O]) write(ctx context.Context, version string, request func(context.Context) (O, error)) error {
	written, err := timed(ctx, m.pace, request)
	switch {
	case err == nil:
		m.note(written, "")
	case isOutOfDate(err) && m.seenVersion() == version:
		// If this read fails too, so does the next write.
		_ = m.fetch(ctx)
	}
	return err
}

func isOutOfDate(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err)
}
