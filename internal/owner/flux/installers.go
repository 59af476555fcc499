package flux

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

const finalizer = "finalizers.fluxcd.io"

// installer is what lifeguard reads of a Kustomization or a HelmRelease.
type installer struct {
	Spec struct {
		Suspend         bool           `json:"suspend"`
		Prune           bool           `json:"prune"`
		Force           bool           `json:"force"`
		DeletionPolicy  string         `json:"deletionPolicy"`
		TargetNamespace string         `json:"targetNamespace"`
		KubeConfig      map[string]any `json:"kubeConfig"`
	} `json:"spec"`
	Status struct {
		Conditions []metav1.Condition `json:"conditions"`
		History    []struct {
			Namespace string `json:"namespace"`
			Name      string `json:"name"`
		} `json:"history"`
		Inventory struct {
			Entries []struct {
				ID string `json:"id"`
			} `json:"entries"`
		} `json:"inventory"`
	} `json:"status"`
}

// read returns what both kinds have in common.
func read(kind model.OwnerKind, node model.Node, content map[string]any) (model.Installer, installer, error) {
	var stated installer
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(content, &stated)
	return model.Installer{
		Node:   node,
		Owners: []model.Owner{model.NewOwner(kind, node.Namespace, node.Name)},
		Target: cmp.Or(stated.Spec.TargetNamespace, node.Namespace),
		// With a kubeConfig it works on another cluster.
		Cascades: !stated.Spec.Suspend && stated.Spec.KubeConfig == nil && slices.Contains(node.Finalizers, finalizer),
		Detach: text.Advice{
			Text:    "To delete only the " + node.Kind + ", and keep what it installed, suspend it first",
			Command: text.In(node.Namespace, "kubectl", "patch", node.Argument(), "--type=merge", "-p", `{"spec":{"suspend":true}}`),
		},
	}, stated, err
}

// Kustomization reads one.
func Kustomization(node model.Node, content map[string]any) (model.Installer, error) {
	found, stated, err := read(model.KustomizationOwner, node, content)
	policy := cmp.Or(stated.Spec.DeletionPolicy, "MirrorPrune")
	found.Cascades = found.Cascades && (policy == "Delete" || policy == "WaitForTermination" || policy == "MirrorPrune" && stated.Spec.Prune)
	found.Replaces = stated.Spec.Force
	found.Refused = !stated.Spec.Suspend && slices.ContainsFunc(stated.Status.Conditions, func(condition metav1.Condition) bool {
		return strings.Contains(condition.Message, names.Refusal)
	})
	found.Inventory = map[model.ObjectRef]model.Installed{}
	if stated.Spec.KubeConfig != nil {
		return found, err
	}
	for _, entry := range stated.Status.Inventory.Entries {
		found.Inventory[parseID(entry.ID)] = model.Installed{}
	}
	// Flux sets the condition before it applies, and writes the new inventory only after it has pruned.
	if stated.Spec.Prune && !stated.Spec.Suspend && meta.IsStatusConditionTrue(stated.Status.Conditions, "Reconciling") {
		found.Sync = model.Unannounced
	}
	return found, err
}

// HelmRelease reads one.
func HelmRelease(node model.Node, content map[string]any) (model.Installer, error) {
	found, stated, err := read(model.HelmReleaseOwner, node, content)
	if history := stated.Status.History; len(history) > 0 {
		found.Release = model.Release(history[0].Namespace, history[0].Name)
	}
	return found, err
}

// inventoryID is "namespace_name_group_kind". Only the name can have underscores.
var inventoryID = regexp.MustCompile(`^([^_]*)_(.*)_([^_]*)_([^_]*)$`)

func parseID(id string) model.ObjectRef {
	fields := inventoryID.FindStringSubmatch(id)
	if fields == nil {
		return model.ObjectRef{}
	}
	// Two underscores stand for a colon, which the names of roles may have.
	name := strings.ReplaceAll(fields[2], "__", ":")
	return model.ObjectRef{GroupKind: schema.GroupKind{Group: fields[3], Kind: fields[4]}, Namespace: fields[1], Name: name}
}
