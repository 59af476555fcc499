package holds

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	authuser "k8s.io/apiserver/pkg/authentication/user"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

const (
	// cascadeLife is how long controllers have to carry a deletion out. Argo CD waits for each wave.
	cascadeLife = time.Hour
	// maxCascadeUIDs keeps all cascades below 200 kB of the ConfigMap.
	maxCascadeUIDs = 4000
)

// Cascade is an allowed removal that other users carry out: the garbage collector, Argo CD or Flux.
type Cascade struct {
	User   string
	Target model.ObjectRef
	// UIDs are all that goes.
	UIDs []types.UID
	// Override is the value of the annotation that allowed it, if one did.
	Override string
}

// cascade notes one. To make room, the namespace with the most loses its oldest. What that one still
// has to delete is then judged again.
func (all Entries) cascade(c Cascade, now time.Time) {
	entry := Entry{
		Subject: Subject{User: c.User, RecordNamespace: c.Target.Namespace},
		Phase:   Cascading, Target: c.Target.Reference(), Until: now.Add(cascadeLife), AllowedUIDs: c.UIDs, Override: c.Override,
	}
	all[entry.key()] = entry
	for key, full := all.cascadeToEvict(); full; key, full = all.cascadeToEvict() {
		delete(all, key)
	}
}

func (all Entries) cascadeToEvict() (key string, full bool) {
	// An entry's other fields weigh about as much as this many UIDs.
	const overhead = 10
	sizes := map[string]int{}
	total := 0
	var cascades []Entry
	for _, entry := range all {
		if entry.Phase == Cascading {
			sizes[entry.RecordNamespace] += len(entry.AllowedUIDs) + overhead
			total += len(entry.AllowedUIDs) + overhead
			cascades = append(cascades, entry)
		}
	}
	if total <= maxCascadeUIDs {
		return "", false
	}
	first := slices.MinFunc(cascades, func(a, b Entry) int {
		return cmp.Or(cmp.Compare(sizes[b.RecordNamespace], sizes[a.RecordNamespace]), a.Until.Compare(b.Until))
	})
	return first.key(), true
}

// carriedOutBy reports whether a user may be at work on a cascade: a controller, or the remover itself.
func (e Entry) carriedOutBy(user string) bool {
	isController := strings.HasPrefix(user, serviceaccount.ServiceAccountUsernamePrefix) || user == authuser.KubeControllerManager
	return e.Phase == Cascading && (isController || user == e.User)
}

// Cascades reports whether a cascade lets the user delete an object.
func (all Entries) Cascades(user string, uid types.UID) bool {
	for _, entry := range all {
		if entry.carriedOutBy(user) && slices.Contains(entry.AllowedUIDs, uid) {
			return true
		}
	}
	return false
}

// Inherited returns the override of a cascade that has all of some objects, or "".
func (all Entries) Inherited(user string, uids []types.UID) string {
	for _, entry := range all {
		if len(uids) > 0 && entry.carriedOutBy(user) && entry.Override != "" && sets.New(entry.AllowedUIDs...).HasAll(uids...) {
			return entry.Override
		}
	}
	return ""
}

// Cascade returns once every replica lets an allowed removal be carried out.
func (h *Holds) Cascade(ctx context.Context, cascade Cascade, deadline time.Time) error {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	return kube.RetryUntilDone(ctx, func() error {
		return h.store.edit(ctx, func(all Entries) error {
			all.cascade(cascade, time.Now())
			return nil
		})
	})
}
