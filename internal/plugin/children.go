package plugin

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

	"github.com/crd-lifeguard/crd-lifeguard/internal/crds"
	"github.com/crd-lifeguard/crd-lifeguard/internal/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owned"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

const ignoreUnobservedFlag = "ignore-unobserved"

// family is the objects that a command removes, and their children: all that they own, at any depth.
type family struct {
	*change
	crds             []*crds.CRD
	roots            owned.Roots
	ignoreUnobserved bool

	children []owned.Child
}

func addIgnoreUnobserved(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool(ignoreUnobservedFlag, false, "Go ahead although some kinds cannot be searched for what the objects own")
}

// find looks for the children. What cannot be listed stops the command, unless the user accepts it.
func (f *family) find(ctx context.Context) error {
	children, gaps := owned.Children(ctx, f.clients, f.crds, f.roots)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	const shown = 5
	for i, gap := range gaps {
		if i < shown && !slices.Contains(f.outcome.Unobserved, gap) {
			f.wrap(yellow, "? ", "  ", "Could not list "+gap.Name+": "+text.Clip(gap.Reason, 200))
		}
	}
	if len(gaps) > shown && len(gaps) != len(f.outcome.Unobserved) {
		f.wrap(yellow, "? ", "  ", fmt.Sprintf("and %d more; -o json lists all", len(gaps)-shown))
	}
	f.children, f.outcome.Unobserved, f.outcome.Owned = children, gaps, nil
	for _, child := range children {
		f.outcome.Owned = append(f.outcome.Owned, childRef(child))
	}
	if len(gaps) > 0 && !f.ignoreUnobserved {
		return errors.New("what the objects own of these kinds is unobserved, and would be deleted unsaved, so nothing was removed. " +
			"To accept that, add --" + ignoreUnobservedFlag)
	}
	return nil
}

// findAgain is for after the question, which may have stood for a while. If the children go, no volume
// claim may be among them that the plan did not name.
func (f *family) findAgain(ctx context.Context, childrenGo bool) error {
	if f.yes {
		return nil
	}
	planned := claimsAmong(f.children)
	if err := f.find(ctx); err != nil {
		return err
	}
	for _, claim := range claimsAmong(f.children) {
		if childrenGo && !slices.ContainsFunc(planned, func(other owned.Child) bool { return other.UID == claim.UID }) {
			return fmt.Errorf("%s was not in the plan, so nothing was removed; run the command again", childRef(claim))
		}
	}
	return nil
}

func childRef(child owned.Child) string {
	return strings.ToLower(child.Kind.Kind) + " " + text.Name(child.Namespace, child.Name)
}

func claimsAmong(children []owned.Child) []owned.Child {
	return slices.DeleteFunc(slices.Clone(children), func(child owned.Child) bool { return child.Kind.GroupKind != owned.ClaimKind })
}

// describe counts children by kind. It names every volume claim, and a few of each other kind.
func describe(children []owned.Child) string {
	var parts, listed []string
	for i, child := range children {
		listed = append(listed, text.Name(child.Namespace, child.Name))
		if i+1 < len(children) && children[i+1].Kind.Kind == child.Kind.Kind {
			continue
		}
		shown := text.Few(listed)
		if child.Kind.GroupKind == owned.ClaimKind {
			shown = strings.Join(listed, ", ")
		}
		parts = append(parts, fmt.Sprintf("%s (%s)", text.Count(len(listed), child.Kind.Kind+" object"), shown))
		listed = nil
	}
	return text.And(parts)
}

// warnOfVolumes says that the data behind some of the children goes, and how to keep it.
func (f *family) warnOfVolumes(ctx context.Context, going []owned.Child) {
	claims := claimsAmong(going)
	if len(claims) == 0 {
		return
	}
	f.wrap(yellow, "Warning: ", "", text.Count(len(claims), "volume claim")+" will be deleted. The backup holds no volume's data.")
	volumes := make([]string, len(claims))
	inParallel(ctx, len(claims), func(i int) {
		// A claim that cannot be read is named above, and stops the backup.
		if claim, err := f.clients.CoreV1().PersistentVolumeClaims(claims[i].Namespace).Get(ctx, claims[i].Name, metav1.GetOptions{}); err == nil {
			volumes[i] = claim.Spec.VolumeName
		}
	})
	// Anyone can write a volume's name into a claim, so it must not be able to pass for a flag.
	volumes = slices.DeleteFunc(volumes, func(name string) bool { return name == "" || strings.HasPrefix(name, "-") })
	if len(volumes) > 0 {
		f.advise("", "To keep the volumes, first run", text.Command(slices.Concat(
			[]string{"kubectl", "patch", "persistentvolume"}, volumes, []string{"-p", `{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`})...))
	}
}

// read returns the children whole, without those that are gone by now. If one cannot be read, it cannot
// be saved, and nothing may be removed.
func (f *family) read(ctx context.Context) ([]target, error) {
	targets, failures := make([]target, len(f.children)), make([]error, len(f.children))
	inParallel(ctx, len(f.children), func(i int) {
		child := f.children[i]
		client := objects.Client{Dynamic: f.clients.Dynamic, CRD: child.Kind.CRD, Resource: child.Kind.Resource}
		object, err := f.clients.Dynamic.Resource(child.Kind.Resource).Namespace(child.Namespace).Get(ctx, child.Name, metav1.GetOptions{})
		if err == nil {
			object, err = client.Original(ctx, object)
		}
		switch {
		case apierrors.IsNotFound(err):
		case err != nil:
			failures[i] = fmt.Errorf("%s cannot be saved, so nothing was removed: %w", childRef(child), err)
		case object.GetUID() == child.UID:
			object.SetManagedFields(nil)
			targets[i] = target{Client: client, saved: object}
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
