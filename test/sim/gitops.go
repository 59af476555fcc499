package sim

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

const (
	argoCDGroup = "argoproj.io"
	fluxGroup   = "kustomize.toolkit.fluxcd.io"
)

// controllerUsers are the ServiceAccounts that carry out prunes, and the deletions of Applications and Kustomizations.
var controllerUsers = map[tool]string{
	argoCD: "system:serviceaccount:argocd:argocd-application-controller",
	flux:   "system:serviceaccount:flux-system:kustomize-controller",
}

// controllerRights make both controllers cluster administrators. Lifeguard takes an Application for an operator's
// installer only if a ServiceAccount beside it may install workloads.
const controllerRights = `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: cluster-admin}
rules: [{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: controllers}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects:
- {kind: ServiceAccount, namespace: argocd, name: argocd-application-controller}
- {kind: ServiceAccount, namespace: flux-system, name: kustomize-controller}
`

// installerKinds returns the CRDs of Applications and Kustomizations. Their status is no subresource here.
func installerKinds() string {
	applications := strings.Replace(harness.SchemalessCRD(argoCDGroup, "applications", "Application"), "name: v1\n", "name: v1alpha1\n", 1)
	both := applications + "---\n" + harness.SchemalessCRD(fluxGroup, "kustomizations", "Kustomization")
	return strings.ReplaceAll(both, "    subresources: {status: {}}\n", "")
}

// installer is the operator's Application or Kustomization.
func (o *operator) installer() ref {
	if o.tool == argoCD {
		return ref{"applications." + argoCDGroup, "argocd", o.name}
	}
	return ref{"kustomizations." + fluxGroup, "flux-system", o.name}
}

func (o *operator) markForController(object *unstructured.Unstructured) {
	gvk := object.GroupVersionKind()
	switch {
	case o.tool == flux:
		object.SetLabels(map[string]string{fluxGroup + "/name": o.name, fluxGroup + "/namespace": "flux-system"})
	case o.tool == argoCD && gvk.Kind != "CustomResourceDefinition":
		id := fmt.Sprintf("%[1]s:%s/%s:%[1]s/%[4]s", o.name, gvk.Group, gvk.Kind, object.GetName())
		object.SetAnnotations(map[string]string{"argocd.argoproj.io/tracking-id": id})
	}
}

const application = `
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: %[1]s, namespace: argocd, finalizers: [resources-finalizer.argocd.argoproj.io]}
spec: {source: {path: %[1]s}, destination: {server: "https://kubernetes.default.svc", namespace: %[1]s}}
status: %[2]s
`

const kustomization = `
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: %s, namespace: flux-system, finalizers: [finalizers.fluxcd.io]}
spec: {prune: true}
status: %s
`

func (o *operator) installOwner() {
	o.world.cluster.Load(fmt.Sprintf(map[tool]string{argoCD: application, flux: kustomization}[o.tool], o.name, o.installerStatus(false)))
}

// installerStatus returns, as JSON, the status while the source has the operator, or while the operator is pruned.
func (o *operator) installerStatus(pruning bool) string {
	var resources, entries []any
	for _, key := range slices.Sorted(maps.Keys(o.objects)) {
		object := o.objects[key]
		gvk := object.GroupVersionKind()
		resources = append(resources, map[string]any{
			"group": gvk.Group, "kind": gvk.Kind, "namespace": object.GetNamespace(), "name": object.GetName(),
			"requiresPruning": pruning && gvk.Kind != "CustomResourceDefinition",
		})
		entries = append(entries, map[string]any{"id": strings.Join([]string{object.GetNamespace(), object.GetName(), gvk.Group, gvk.Kind}, "_")})
	}
	revision, reconciling := "with-operator", "False"
	if pruning {
		revision, reconciling = "without-operator", "True"
	}
	status := map[tool]map[string]any{
		argoCD: {"resources": resources, "sync": map[string]any{"revision": revision, "comparedTo": map[string]any{"source": map[string]any{"path": o.name}}}},
		flux:   {"inventory": map[string]any{"entries": entries}, "conditions": []any{map[string]any{"type": "Reconciling", "status": reconciling}}},
	}
	encoded, err := json.Marshal(status[o.tool])
	harness.Check(o.world.t, err)
	return string(encoded)
}

// startPrune announces a sync to a source without the operator, as the tool does before it deletes anything.
func (o *operator) startPrune() {
	o.note("the operator is taken out of the source")
	if o.tool == argoCD {
		o.patch(o.dice, o.installer(), `{"operation":{"sync":{"prune":true,"revision":"without-operator"}}}`)
	}
	o.patch(o.dice, o.installer(), `{"status":`+o.installerStatus(true)+`}`)
}

// revert ends a prune that was refused.
func (o *operator) revert() {
	o.note("the operator is put back into the source")
	o.patch(o.dice, o.installer(), `{"operation":null,"status":`+o.installerStatus(false)+`}`)
	o.applyAgain()
}

// applyAgain brings back what a refused removal has deleted, as a second apply of the source does.
func (o *operator) applyAgain() {
	for _, key := range slices.Sorted(maps.Keys(o.objects)) {
		if o.get(o.ref(key)) == nil {
			o.load(o.objects[key])
		}
	}
}
