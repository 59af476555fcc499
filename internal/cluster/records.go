package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/helm"
)

// LatestRecords lists, without their values, the newest record of each release that is kept in a
// namespace, or in any. An empty name means every release. Only the plugin calls it: the server lists no
// Secrets.
func (r Reader) LatestRecords(ctx context.Context, namespace, name string) ([]helm.Stored, error) {
	selector := labels.Set{helm.OwnerLabel: helm.OwnerHelm}
	if name != "" {
		selector[helm.NameLabel] = name
	}
	var sources []kube.Source[helm.Stored]
	for _, kind := range []string{"Secret", "ConfigMap"} {
		client := r.Clients.Metadata.Resource(corev1.SchemeGroupVersion.WithResource(strings.ToLower(kind) + "s")).Namespace(namespace)
		source := kube.NewSource(client, func(metadata *metav1.PartialObjectMetadata) helm.Stored {
			return helm.Stored{Kind: kind, ObjectMeta: metadata.ObjectMeta}
		})
		sources = append(sources, source.Labelled(selector.String()))
	}
	all, err := kube.ListAll(ctx, sources)
	if err != nil {
		return nil, fmt.Errorf("listing Helm's release records: %w", err)
	}
	newest := map[string]helm.Stored{}
	for _, stored := range all {
		id := stored.StorageID()
		if id.Exists() && stored.Revision() > newest[id.String()].Revision() {
			newest[id.String()] = stored
		}
	}
	var latest []helm.Stored
	for _, id := range slices.Sorted(maps.Keys(newest)) {
		if newest[id].Status() != helm.Uninstalled {
			latest = append(latest, newest[id])
		}
	}
	return latest, nil
}

// Record reads and decodes a listed record.
func (r Reader) Record(ctx context.Context, stored helm.Stored) (*helm.Record, error) {
	if stored.Kind == "Secret" {
		secret, err := r.Clients.CoreV1().Secrets(stored.Namespace).Get(ctx, stored.Name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		return helm.Decode(secret.Data[helm.DataKey])
	}
	configMap, err := r.Clients.CoreV1().ConfigMaps(stored.Namespace).Get(ctx, stored.Name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return helm.Decode([]byte(configMap.Data[helm.DataKey]))
}

// Ships says whether a release ships a CRD. That is unobserved without a release record, and for a chart
// with subcharts, whose crds/ folders a record lacks.
func (r Reader) Ships(ctx context.Context, release model.Owner, crd *model.CRD) (model.State, error) {
	if !release.Exists() {
		return model.Unobserved, nil
	}
	if crd.Marks.Release().Is(release) {
		return model.Present, nil
	}
	records, err := r.LatestRecords(ctx, metav1.NamespaceAll, release.Name)
	if err != nil {
		return model.Unobserved, err
	}
	for _, stored := range records {
		decoded, err := r.Record(ctx, stored)
		if kube.IgnoreNotFound(err) != nil {
			return model.Unobserved, fmt.Errorf("reading release %s: %w", stored.StorageID(), err)
		}
		if err == nil && decoded.Owner().Is(release) {
			return decoded.Ships(crd.Name), nil
		}
	}
	return model.Unobserved, nil
}
