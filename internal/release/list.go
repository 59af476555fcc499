package release

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
)

// Latest lists, without their values, the newest record of each release that is kept in a namespace,
// or in any. An empty name means every release. The server never calls this: it reads no Secret.
func Latest(ctx context.Context, clients *kube.Clients, namespace, name string) ([]Stored, error) {
	selector := labels.Set{OwnerLabel: OwnerHelm}
	if name != "" {
		selector[NameLabel] = name
	}
	var sources []kube.Source[Stored]
	for _, kind := range []string{"Secret", "ConfigMap"} {
		client := clients.Metadata.Resource(corev1.SchemeGroupVersion.WithResource(strings.ToLower(kind) + "s")).Namespace(namespace)
		sources = append(sources, kube.NewSource(client, func(record *metav1.PartialObjectMetadata) Stored {
			return Stored{Kind: kind, ObjectMeta: record.ObjectMeta}
		}).Labelled(selector.String()))
	}
	all, err := kube.ListAll(ctx, sources)
	if err != nil {
		return nil, fmt.Errorf("listing Helm's release records: %w", err)
	}
	newest := map[ID]Stored{}
	for _, record := range all {
		if id := record.KeptAs(); id.Valid() && record.Revision() > newest[id].Revision() {
			newest[id] = record
		}
	}
	maps.DeleteFunc(newest, func(_ ID, record Stored) bool { return record.Status() == Uninstalled })
	return slices.SortedFunc(maps.Values(newest), func(a, b Stored) int { return cmp.Compare(a.KeptAs().String(), b.KeptAs().String()) }), nil
}

// Load reads and decodes a listed record.
func (s Stored) Load(ctx context.Context, clients *kube.Clients) (*Record, error) {
	if s.Kind == "Secret" {
		secret, err := clients.CoreV1().Secrets(s.Namespace).Get(ctx, s.Name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		return Decode(secret.Data[DataKey])
	}
	configMap, err := clients.CoreV1().ConfigMaps(s.Namespace).Get(ctx, s.Name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return Decode([]byte(configMap.Data[DataKey]))
}
