package webhook

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/release"
)

const (
	// A hold must outlast Helm's discovery and its read of each object before the first delete, at
	// client-go's default of 5 requests a second.
	holdBase      = 30 * time.Second
	holdPerObject = 200 * time.Millisecond
	// passLife starts again at Helm's last write before it deletes.
	passLife = 5 * time.Minute
	// One ConfigMap holds all rulings, so no namespace may fill it.
	maxPerNamespace = 32
	maxHooks        = 4
)

// ruling is the outcome of one user's attempt on one release: a hold or a pass.
type ruling struct {
	Release release.ID `json:"release"`
	User    string     `json:"user"`
	// RecordNamespace lets an upgrade find the ruling without its record being decoded.
	RecordNamespace string    `json:"recordNamespace"`
	Until           time.Time `json:"until"`

	Held bool `json:"held,omitempty"`
	// Judged is false while the verdict is being reached, and so after a crash in the middle of one.
	Judged bool `json:"judged,omitempty"`
	// Life is how long a hold lasts after each refusal.
	Life time.Duration `json:"life,omitempty"`
	// Hooks are the pre-delete hooks, as "namespace/Kind/name", that Helm might create first.
	Hooks []string `json:"hooks,omitempty"`
	// Configurations and FarHooks say that the admission policy must enforce this hold too: on
	// webhook configurations, and on hooks outside the release's namespace.
	Configurations bool `json:"configurations,omitempty"`
	FarHooks       bool `json:"farHooks,omitempty"`

	// Clears are the CRDs and Namespaces that a pass covers. By UID, so it dies with them.
	Clears []types.UID `json:"clears,omitempty"`
}

func rulingKey(id release.ID, user string) string {
	digest := sha256.Sum256([]byte(id.String() + "\x00" + user))
	return fmt.Sprintf("v1.%x", digest[:12])
}

func (r ruling) key() string { return rulingKey(r.Release, r.User) }

func (r ruling) needsPolicy() bool { return r.Held && (r.Configurations || r.FarHooks) }

// rulings are the unexpired rulings, by key.
type rulings map[string]ruling

func parseRulings(configMap *corev1.ConfigMap) rulings {
	all := rulings{}
	for key, value := range configMap.Data {
		var r ruling
		if json.Unmarshal([]byte(value), &r) == nil && r.key() == key && time.Now().Before(r.Until) {
			all[key] = r
		}
	}
	return all
}

// put adds or replaces a ruling.
func (all rulings) put(r ruling) error {
	all[r.key()] = r
	count := 0
	for _, other := range all {
		if other.Held && other.RecordNamespace == r.RecordNamespace {
			count++
		}
	}
	if r.Held && count > maxPerNamespace {
		return fmt.Errorf("over %d uninstalls in namespace %s are on hold", maxPerNamespace, r.RecordNamespace)
	}
	return nil
}

// ledger is the rulings that the replicas share. It is always read live.
type ledger struct {
	configMaps corev1client.ConfigMapInterface
	// turn spares this replica's own requests from conflicting with each other.
	turn chan struct{}
}

func (l *ledger) read(ctx context.Context) (rulings, error) {
	configMap, err := l.configMaps.Get(ctx, names.Holds, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("reading the holds: %w", err)
	}
	return parseRulings(configMap), nil
}

// edit changes the rulings, and drops the expired ones on the way. It returns them as they were.
func (l *ledger) edit(ctx context.Context, change func(rulings) error) (before rulings, err error) {
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return nil, fmt.Errorf("waiting to write the holds: %w", ctx.Err())
	}
	_, err = kube.Edit(ctx, l.configMaps, names.Holds, func(configMap *corev1.ConfigMap) error {
		all := parseRulings(configMap)
		before = maps.Clone(all)
		if err := change(all); err != nil {
			return err
		}
		configMap.Data = map[string]string{}
		for key, r := range all {
			value, err := json.Marshal(r)
			if err != nil {
				return err
			}
			configMap.Data[key] = string(value)
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("writing the holds: %w", err)
	}
	return before, nil
}
