package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cli/backend"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cli/holders"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/graph"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// removalSet is the objects that a command removes, and their children: all that they own, at any depth,
// with the objects of the Namespaces and CRDs among that.
type removalSet struct {
	*operation
	crds             []*model.CRD
	roots            cluster.Roots
	ignoreUnobserved bool
	// whole names the CRDs whose objects are all among the roots, and so need not be searched.
	whole []string
	// deadAPIs have no server, and so no objects, any more.
	deadAPIs []backend.APIService

	children []cluster.Child
	graph    *graph.Graph
}

func addIgnoreUnobserved(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool(holders.IgnoreUnobservedFlag, false, "Go ahead although some kinds cannot be searched for what the objects own")
}

// find looks for the children. What cannot be listed stops the command, unless the user accepts it.
func (set *removalSet) find(ctx context.Context) error {
	if len(set.roots) == 0 {
		return nil
	}
	family, gaps := set.reader().Children(ctx, set.crds, set.roots, set.whole)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	gaps = backend.Unexplained(gaps, set.deadAPIs)
	const shown = 5
	for i, gap := range gaps {
		if i < shown && !slices.Contains(set.outcome.Unobserved, gap) {
			set.wrap(yellow, "? ", "  ", "Could not list "+gap.Name+": "+text.Clip(gap.Reason, 200))
		}
	}
	if len(gaps) > shown && len(gaps) != len(set.outcome.Unobserved) {
		set.wrap(yellow, "? ", "  ", fmt.Sprintf("and %d more; -o json lists all", len(gaps)-shown))
	}
	set.children, set.graph = family.Children, family.Graph
	set.outcome.Unobserved = gaps
	set.outcome.Owned = nil
	for _, child := range set.children {
		set.outcome.Owned = append(set.outcome.Owned, childRef(child))
	}
	if len(gaps) > 0 && !set.ignoreUnobserved {
		return errors.New("what the objects own of these kinds is unobserved, and cannot be saved, so nothing was removed. " +
			"To accept that, add --" + holders.IgnoreUnobservedFlag)
	}
	return nil
}

// findAgain repeats the search after the question, which may have stood for a while. If the children go,
// no volume claim may be among them that the plan did not name.
func (set *removalSet) findAgain(ctx context.Context, childrenGo bool) error {
	if set.yes {
		return nil
	}
	planned := claimsAmong(set.going())
	if err := set.find(ctx); err != nil {
		return err
	}
	for _, claim := range claimsAmong(set.going()) {
		if childrenGo && !slices.ContainsFunc(planned, func(other cluster.Child) bool { return other.UID == claim.UID }) {
			return fmt.Errorf("%s was not in the plan, so nothing was removed; run the command again", childRef(claim))
		}
	}
	return nil
}

// going returns the children that Kubernetes deletes with the roots. Another owner keeps each of the others.
func (set *removalSet) going() []cluster.Child {
	return slices.DeleteFunc(slices.Clone(set.children), func(child cluster.Child) bool { return !child.Goes })
}

func childRef(child cluster.Child) string {
	return strings.ToLower(child.Kind.Kind) + " " + text.Name(child.Namespace, child.Name)
}

func claimsAmong(children []cluster.Child) []cluster.Child {
	return slices.DeleteFunc(slices.Clone(children), func(child cluster.Child) bool { return child.Kind.GroupKind != model.ClaimKind })
}

// describe counts children by kind. It names every volume claim, and a few of each other kind.
func describe(children []cluster.Child) string {
	var parts, listed []string
	for i, child := range children {
		listed = append(listed, text.Name(child.Namespace, child.Name))
		if i+1 < len(children) && children[i+1].Kind.Kind == child.Kind.Kind {
			continue
		}
		shown := text.Few(listed)
		if child.Kind.GroupKind == model.ClaimKind {
			shown = strings.Join(listed, ", ")
		}
		parts = append(parts, fmt.Sprintf("%s (%s)", text.Count(len(listed), child.Kind.Kind+" object"), shown))
		listed = nil
	}
	return text.And(parts)
}

// warnOfVolumes says that the data behind some of the children goes, and how to keep it.
func (set *removalSet) warnOfVolumes(ctx context.Context, going []cluster.Child) {
	claims := claimsAmong(going)
	slices.SortFunc(claims, func(a, b cluster.Child) int { return cmp.Compare(childRef(a), childRef(b)) })
	claims = slices.CompactFunc(claims, func(a, b cluster.Child) bool { return a.UID == b.UID })
	if len(claims) == 0 {
		return
	}
	var listed []string
	for _, claim := range claims {
		listed = append(listed, text.Name(claim.Namespace, claim.Name))
	}
	set.wrap(yellow, "Warning: ", "", text.Count(len(claims), "volume claim")+" will be deleted: "+strings.Join(listed, ", ")+". The backup holds no volume's data.")
	volumes := make([]string, len(claims))
	perObject(ctx, "Reading volume claims", len(claims), func(i int) {
		// A claim that cannot be read is named above, and stops the backup.
		if claim, err := set.clients.CoreV1().PersistentVolumeClaims(claims[i].Namespace).Get(ctx, claims[i].Name, metav1.GetOptions{}); err == nil {
			volumes[i] = claim.Spec.VolumeName
		}
	})
	// Anyone can write a volume's name into a claim, so it must not be able to pass for a flag.
	volumes = slices.DeleteFunc(volumes, func(name string) bool { return name == "" || strings.HasPrefix(name, "-") })
	if len(volumes) > 0 {
		set.advise("", "To keep the volumes, first run", text.Command(slices.Concat(
			[]string{"kubectl", "patch", "persistentvolume"}, volumes, []string{"-p", `{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`})...))
	}
}

// readChildren returns some children whole, without those that are gone by now. If one cannot be read, it cannot
// be saved, and nothing may be removed.
func (set *removalSet) readChildren(ctx context.Context, children []cluster.Child) ([]target, error) {
	targets := make([]target, len(children))
	failures := make([]error, len(children))
	perObject(ctx, "Reading what the objects own", len(children), func(i int) {
		child := children[i]
		client := &objects.Client{Clients: set.clients, CRD: child.Kind.CRD, Resource: child.Kind.Resource}
		object, err := client.Read(ctx, child.Kind.Resource, child.Namespace, child.Name)
		switch {
		case apierrors.IsNotFound(err):
		case err != nil:
			failures[i] = fmt.Errorf("%s cannot be saved, so nothing was removed: %w", childRef(child), err)
		case object.GetUID() == child.UID:
			targets[i] = target{Client: client, saved: set.shelf.Add(object)}
		}
	})
	if err := cmp.Or(append(failures, ctx.Err())...); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(targets, func(t target) bool { return t.saved == nil }), nil
}

// setOwners replaces an object's owner references, if it is still as it was read.
func setOwners(ctx context.Context, client dynamic.ResourceInterface, live *objects.Object, owners []metav1.OwnerReference) error {
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{
		"uid": live.GetUID(), "resourceVersion": live.GetResourceVersion(), "ownerReferences": owners,
	}})
	if err == nil {
		_, err = client.Patch(ctx, live.GetName(), types.MergePatchType, patch, metav1.PatchOptions{})
	}
	return err
}
