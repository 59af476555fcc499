package argocd

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

const (
	resourcesFinalizer = "resources-finalizer.argocd.argoproj.io"
	preDeleteFinalizer = "pre-delete-finalizer.argocd.argoproj.io"
)

// application is what lifeguard reads of one.
type application struct {
	Spec struct {
		sources     `json:",inline"`
		Destination struct {
			Server    string `json:"server"`
			Namespace string `json:"namespace"`
		} `json:"destination"`
		SyncPolicy struct {
			SyncOptions options `json:"syncOptions"`
		} `json:"syncPolicy"`
	} `json:"spec"`
	Operation struct {
		Sync *operation `json:"sync"`
	} `json:"operation"`
	Status struct {
		OperationState struct {
			Message string `json:"message"`
		} `json:"operationState"`
		Resources []resource `json:"resources"`
		Sync      struct {
			revisions  `json:",inline"`
			ComparedTo sources `json:"comparedTo"`
		} `json:"sync"`
	} `json:"status"`
}

type sources struct {
	Source  map[string]any   `json:"source"`
	Sources []map[string]any `json:"sources"`
}

type revisions struct {
	Revision  string   `json:"revision"`
	Revisions []string `json:"revisions"`
}

type operation struct {
	revisions    `json:",inline"`
	Prune        bool       `json:"prune"`
	Resources    []resource `json:"resources"`
	SyncOptions  options    `json:"syncOptions"`
	SyncStrategy map[string]struct {
		Force bool `json:"force"`
	} `json:"syncStrategy"`
}

type resource struct {
	Group           string `json:"group"`
	Kind            string `json:"kind"`
	Namespace       string `json:"namespace"`
	Name            string `json:"name"`
	Hook            bool   `json:"hook"`
	RequiresPruning bool   `json:"requiresPruning"`
	SyncWave        int64  `json:"syncWave"`
}

func (r resource) ref() model.ObjectRef {
	return model.ObjectRef{GroupKind: schema.GroupKind{Group: r.Group, Kind: r.Kind}, Namespace: r.Namespace, Name: r.Name}
}

// Application reads one. Its Owners have only the name with the namespace: whether that is Argo CD's
// own, so that marks leave it out, is not in the object.
func Application(node model.Node, content map[string]any) (model.Installer, error) {
	var app application
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(content, &app); err != nil {
		return model.Installer{}, err
	}
	installer := model.Installer{
		Node:              node,
		Owners:            []model.Owner{model.NewOwner(model.ApplicationOwner, node.Namespace, node.Name)},
		Inventory:         app.inventory(),
		Target:            app.Spec.Destination.Namespace,
		Cascades:          slices.ContainsFunc(node.Finalizers, isResourcesFinalizer),
		OnDelete:          app.Spec.SyncPolicy.SyncOptions.policy("Delete"),
		RunsPreDeleteHook: slices.Contains(node.Finalizers, preDeleteFinalizer),
		Detach:            detach(node),
	}
	// The message stays after a revert, which leaves nothing to prune.
	installer.Refused = strings.Contains(app.Status.OperationState.Message, names.Refusal) &&
		slices.ContainsFunc(app.Status.Resources, func(listed resource) bool { return listed.RequiresPruning && !listed.Hook })
	if sync := app.Operation.Sync; sync != nil {
		installer.Sync = app.sync()
		installer.Prunes = sync.Prune
		installer.OnPrune = sync.SyncOptions.policy("Prune")
		installer.Replaces = sync.SyncOptions.replace() || sync.SyncStrategy["apply"].Force || sync.SyncStrategy["hook"].Force
	}
	return installer, nil
}

func isResourcesFinalizer(name string) bool {
	return name == resourcesFinalizer || name == resourcesFinalizer+"/foreground" || name == resourcesFinalizer+"/background"
}

func (a application) inventory() map[model.ObjectRef]model.Installed {
	inventory := map[model.ObjectRef]model.Installed{}
	// A destination that is given by name may well be this cluster.
	if server := a.Spec.Destination.Server; server != "" && !strings.HasPrefix(server, "https://kubernetes.default.svc") {
		return inventory
	}
	for _, listed := range a.Status.Resources {
		// Argo CD says of a hook too that it requires pruning, but never prunes one.
		extraneous := listed.RequiresPruning && !listed.Hook
		inventory[listed.ref()] = model.Installed{Wave: listed.SyncWave, Extraneous: extraneous, Pruned: extraneous && a.Operation.Sync.prunes(listed)}
	}
	return inventory
}

// prunes reports whether a sync, if there is one, deletes a resource that its source lacks.
func (o *operation) prunes(listed resource) bool {
	if o == nil || !o.Prune {
		return false
	}
	return len(o.Resources) == 0 || slices.ContainsFunc(o.Resources, func(selected resource) bool {
		selected.Namespace = cmp.Or(selected.Namespace, listed.Namespace)
		return selected.ref() == listed.ref()
	})
}

// sync says whether the status is that of the running sync. Argo CD starts a sync before it saves the
// comparison that led to it.
func (a application) sync() model.Sync {
	if !a.Operation.Sync.Prune {
		return model.Announced
	}
	sameRevisions := equality.Semantic.DeepEqual(a.Operation.Sync.all(), a.Status.Sync.all())
	if sameRevisions && equality.Semantic.DeepEqual(a.Spec.Source, a.Status.Sync.ComparedTo.Source) && equality.Semantic.DeepEqual(a.Spec.Sources, a.Status.Sync.ComparedTo.Sources) {
		return model.Announced
	}
	return model.Announcing
}

func (r revisions) all() []string {
	if len(r.Revisions) > 0 {
		return r.Revisions
	}
	return []string{r.Revision}
}

// ApplicationSet reads one. It installs nothing by marks: it owns its Applications.
func ApplicationSet(node model.Node, content map[string]any) (model.Installer, error) {
	policy, _, err := unstructured.NestedString(content, "spec", "syncPolicy", "applicationsSync")
	neverDeletes := policy == "create-only" || policy == "create-update"
	// The finalizer gives its controller the time to detach them.
	return model.Installer{Node: node, Orphans: neverDeletes && slices.Contains(node.Finalizers, resourcesFinalizer)}, err
}

// detach takes the resources finalizer off an Application, as argocd app delete --cascade=false does first.
func detach(application model.Node) text.Advice {
	others := slices.DeleteFunc(append([]string{}, application.Finalizers...), isResourcesFinalizer)
	patch, _ := json.Marshal(map[string]any{"metadata": map[string]any{"finalizers": others}}) // Strings always encode.
	return text.Advice{
		Text:    "To delete only the Application, and keep what it installed, take its resources finalizer off first",
		Command: text.In(application.Namespace, "kubectl", "patch", application.Argument(), "--type=merge", "-p", string(patch)),
	}
}
