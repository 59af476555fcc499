package owner_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner"
)

const (
	byArgo        = `argocd.argoproj.io/tracking-id: "app:apps/Deployment:ns/d"`
	byHelm        = `meta.helm.sh/release-name: r, meta.helm.sh/release-namespace: ns`
	byFlux        = `kustomize.toolkit.fluxcd.io/name: k, kustomize.toolkit.fluxcd.io/namespace: flux`
	byHelmRelease = `helm.toolkit.fluxcd.io/name: hr, helm.toolkit.fluxcd.io/namespace: flux`
	owned         = `, ownerReferences: [{name: parent}]`
)

func parse(t *testing.T, manifest string) *unstructured.Unstructured {
	t.Helper()
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(manifest), object); err != nil {
		t.Fatal(err)
	}
	return object
}

// words are the names of the conditions that hold.
func words(conditions map[string]bool) []string {
	maps.DeleteFunc(conditions, func(_ string, holds bool) bool { return !holds })
	return slices.Sorted(maps.Keys(conditions))
}

func TestMarks(t *testing.T) {
	annotated := func(annotations ...string) string { return "annotations: {" + strings.Join(annotations, ", ") + "}" }
	options := func(value string) string { return annotated(byArgo, `argocd.argoproj.io/sync-options: "`+value+`"`) }
	const fluxLabels = "labels: {" + byFlux + "}, "
	const keep = "helm.sh/resource-policy: keep"
	for metadata, want := range map[string]string{
		"labels: {}":                "",
		annotated(byHelm):           "release ns/r []",
		annotated(byHelm, keep):     "release ns/r [unpruned]",
		annotated(byHelm) + owned:   "release ns/r [unpruned]",
		annotated(byArgo):           "Application app []",
		annotated(byArgo, byHelm):   "Application app [] release ns/r []",
		annotated(byArgo, keep):     "Application app [kept]",
		annotated(byArgo) + owned:   "",
		options("Delete=false"):     "Application app [kept]",
		options("A=b, Prune=false"): "Application app [unpruned]",
		options("Delete=confirm"):   "Application app []",
		options("Replace=true"):     "Application app [replaced]",

		annotated(`argocd.argoproj.io/tracking-id: "team_app:apps/Deployment:ns/d"`): "Application team/app []",
		annotated(`argocd.argoproj.io/tracking-id: "app:apps/Deployment:ns/other"`):  "",
		annotated(`argocd.argoproj.io/tracking-id: "app:apps/StatefulSet:ns/d"`):     "",
		annotated(`argocd.argoproj.io/tracking-id: "a\" b:apps/Deployment:ns/d"`):    "",
		"labels: {app.kubernetes.io/instance: app}":                                  "Application app [guessed]",
		"labels: {app.kubernetes.io/instance: app}, " + annotated(byHelm):            "release ns/r []",

		fluxLabels + annotated():     "Kustomization flux/k []",
		fluxLabels + annotated(keep): "Kustomization flux/k []",
		fluxLabels + annotated("kustomize.toolkit.fluxcd.io/prune: Disabled"):     "Kustomization flux/k [kept unpruned]",
		fluxLabels + annotated("kustomize.toolkit.fluxcd.io/reconcile: disabled"): "Kustomization flux/k [kept unpruned]",
		"labels: {" + byFlux + ", kustomize.toolkit.fluxcd.io/ssa: Ignore}":       "Kustomization flux/k [kept unpruned]",
		fluxLabels + annotated("kustomize.toolkit.fluxcd.io/force: enabled"):      "Kustomization flux/k [replaced]",
		"labels: {" + byHelmRelease + "}, " + annotated(byHelm):                   "HelmRelease flux/hr [] release ns/r []",
		"labels: {" + byHelmRelease + "}":                                         "HelmRelease flux/hr [kept]",
	} {
		object := parse(t, "{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: ns, name: d, "+metadata+"}}")
		var got []string
		for _, mark := range owner.MarksOf(object.GroupVersionKind().GroupKind(), object) {
			states := map[string]bool{"kept": mark.OnDelete == model.Keep, "unpruned": mark.OnPrune == model.Keep, "replaced": mark.Replace, "guessed": mark.Guessed}
			got = append(got, fmt.Sprint(mark.Owner.Title(), " ", words(states)))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %q, want %q", metadata, got, want)
		}
	}
}

func describe(installer model.Installer) string {
	var listed []string
	for _, ref := range slices.SortedFunc(maps.Keys(installer.Inventory), model.CompareRefs) {
		entry := installer.Inventory[ref]
		listed = append(listed, strings.Join(append([]string{ref.Title()}, words(map[string]bool{"extraneous": entry.Extraneous, "pruned": entry.Pruned})...), " "))
	}
	return fmt.Sprint(words(map[string]bool{
		"cascades": installer.Cascades, "keeps": installer.OnDelete == model.Keep, "orphans": installer.Orphans, "hook": installer.RunsPreDeleteHook,
		"replaces": installer.Replaces, "announced": installer.Sync == model.Announced, "announcing": installer.Sync == model.Announcing,
		"unannounced": installer.Sync == model.Unannounced, "release": installer.Release.Exists(),
	}), listed)
}

func TestInstallers(t *testing.T) {
	application := func(finalizers, rest string) string {
		return "{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {namespace: argocd, name: a, finalizers: [" + finalizers + "]}, " + rest + "}"
	}
	flux := func(kind, rest string) string {
		group := map[string]string{"Kustomization": "kustomize", "HelmRelease": "helm"}[kind]
		return "{apiVersion: " + group + ".toolkit.fluxcd.io/v1, kind: " + kind + ", metadata: {namespace: flux, name: a, finalizers: [finalizers.fluxcd.io]}, " + rest + "}"
	}
	const (
		cascades  = "resources-finalizer.argocd.argoproj.io"
		stale     = "status: {sync: {revision: a, comparedTo: {source: {path: p}}}, resources: [{group: apps, kind: Deployment, namespace: ns, name: d, requiresPruning: true}]}, "
		source    = "spec: {source: {path: p}}, "
		inventory = "status: {inventory: {entries: [{id: ns_d_apps_Deployment}, {id: _a__b_rbac.authorization.k8s.io_ClusterRole}]}}"
	)
	for manifest, want := range map[string]string{
		application("", "spec: {}"):                                                                                                       "[] []",
		application(cascades+"/background", "spec: {}"):                                                                                   "[cascades] []",
		application(cascades+", pre-delete-finalizer.argocd.argoproj.io", "spec: {}"):                                                     "[cascades hook] []",
		application(cascades, "spec: {syncPolicy: {syncOptions: [Delete=false]}}"):                                                        "[cascades keeps] []",
		application("", stale+"spec: {destination: {name: any}}"):                                                                         "[] [Deployment ns/d extraneous]",
		application("", stale+"spec: {destination: {server: 'https://far.example'}}"):                                                     "[] []",
		application("", stale+source+"operation: {sync: {revision: a, prune: true}}"):                                                     "[announced] [Deployment ns/d extraneous pruned]",
		application("", stale+source+"operation: {sync: {revision: b, prune: true}}"):                                                     "[announcing] [Deployment ns/d extraneous pruned]",
		application("", stale+"operation: {sync: {revision: a, prune: true}}"):                                                            "[announcing] [Deployment ns/d extraneous pruned]",
		application("", stale+"operation: {sync: {syncStrategy: {hook: {force: true}}}}"):                                                 "[announced replaces] [Deployment ns/d extraneous]",
		application("", stale+source+"operation: {sync: {revision: a, prune: true, resources: [{kind: Service, name: d}]}}"):              "[announced] [Deployment ns/d extraneous]",
		strings.Replace(application(cascades, "spec: {syncPolicy: {applicationsSync: create-only}}"), "Application", "ApplicationSet", 1): "[orphans] []",

		flux("Kustomization", "spec: {prune: true}, "+inventory):                                                  "[cascades] [ClusterRole a:b Deployment ns/d]",
		flux("Kustomization", "spec: {prune: true, kubeConfig: {}}, "+inventory):                                  "[] []",
		flux("Kustomization", "spec: {prune: true, suspend: true}"):                                               "[] []",
		flux("Kustomization", "spec: {prune: true, deletionPolicy: Orphan}"):                                      "[] []",
		flux("Kustomization", "spec: {deletionPolicy: Delete, force: true}"):                                      "[cascades replaces] []",
		flux("Kustomization", "spec: {prune: true}, status: {conditions: [{type: Reconciling, status: 'True'}]}"): "[cascades unannounced] []",
		flux("HelmRelease", "status: {history: [{name: r, namespace: ns}]}"):                                      "[cascades release] []",
	} {
		installer, err := owner.Installer(parse(t, manifest))
		if got := describe(installer); got != want || err != nil {
			t.Errorf("%s: got %s, want %s: %v", manifest, got, want, err)
		}
	}
	if _, err := owner.Installer(parse(t, application("", "status: {resources: none}"))); err == nil || !strings.Contains(err.Error(), "Application argocd/a") {
		t.Errorf("a wrong status gave %v", err)
	}
}

func TestOnlyHelmsUsersAreToldToRunHelm(t *testing.T) {
	for _, kind := range []model.OwnerKind{model.ReleaseOwner, model.ApplicationOwner, model.KustomizationOwner, model.HelmReleaseOwner} {
		advice := owner.RemovalAdvice(model.NewOwner(kind, "ns", "name")).String()
		if strings.Contains(advice, "helm uninstall") != (kind == model.ReleaseOwner) || !strings.Contains(advice, "name") {
			t.Errorf("%s: %s", kind, advice)
		}
	}
}
