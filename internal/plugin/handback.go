package plugin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-lifeguard/crd-lifeguard/internal/crds"
	"github.com/crd-lifeguard/crd-lifeguard/internal/fencing"
	"github.com/crd-lifeguard/crd-lifeguard/internal/handback"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/observe"
	"github.com/crd-lifeguard/crd-lifeguard/internal/orphan"
	"github.com/crd-lifeguard/crd-lifeguard/internal/stanza"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

func (s *session) handBackCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "hand-back CRD | --all",
		Short: "Return adopted CRDs to their own conversion webhooks",
		Long: `Put back the conversion stanza that lifeguard saved on a CRD, and lift the write
fence. It needs no lifeguard server. If the operator is still gone, the objects
become unreadable again.`,
		Example:           "  kubectl lifeguard hand-back clusterimagepolicies.policy.sigstore.dev\n  kubectl lifeguard hand-back --all",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: s.complete(s.crdNames),
	}
	all := cmd.Flags().Bool("all", false, "Hand back every adopted CRD")
	return s.changing(cmd, "Handed back", func(ctx context.Context, c *change, args []string) error {
		if *all == (len(args) == 1) {
			return errors.New("give either the name of a CRD or --all")
		}
		return c.handBack(ctx, args)
	})
}

func (c *change) handBack(ctx context.Context, named []string) error {
	pending, err := c.pendingCRDs(ctx, named)
	if err != nil {
		return err
	}
	if len(pending) == 0 {
		return c.stop("There is nothing to hand back.")
	}
	runs, err := c.serverRuns(ctx)
	if err != nil {
		return err
	}
	c.plan("Save %s in a file in this folder.", text.Count(len(pending), "CRD"))
	switches := make([]string, len(pending))
	var saved []*objects.Object
	for i, crd := range pending {
		step, orphaned := "Hand back "+crd.Name+".", orphan.Service(ctx, c.clients, crd).State == observe.Absent
		if switches[i] = crd.Adopt; runs && orphaned {
			switches[i], step = orphan.AdoptNever, step+" Set "+names.Adopt+"=false on it, or the running server would adopt it again."
		} else if crd.Adopt == orphan.AdoptAlways {
			switches[i], step = "", step+" Remove its "+names.Adopt+" annotation."
		}
		if orphaned {
			step += " Its own conversion Service is missing, so its objects become unreadable again."
		}
		c.plan("%s", step)
		c.warnOfViews(ctx, crd)
		whole, err := c.clients.Dynamic.Resource(crds.Resource).Get(ctx, crd.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		saved = append(saved, whole)
	}
	if err := c.confirm(ctx); err != nil {
		return err
	}
	if err := c.backUp("hand-back", saved); err != nil {
		return err
	}
	for i, crd := range pending {
		err := c.annotateCRD(ctx, crd, names.Adopt, switches[i])
		if err == nil {
			err = stanza.HandBack(ctx, c.clients.CRDs, crd.Name)
		}
		// A running server lowers the fence itself, once no API server can be calling it any more.
		if err == nil && !runs {
			err = handback.Unfence(ctx, c.clients, crd.Name)
		}
		c.record("crd "+crd.Name, err)
	}
	return nil
}

// pendingCRDs returns the named CRD, or all, that are adopted or that an interrupted run left fenced.
func (c *change) pendingCRDs(ctx context.Context, named []string) (all []*crds.CRD, err error) {
	if len(named) == 0 {
		all, err = c.reader().List(ctx)
	} else {
		all = make([]*crds.CRD, 1)
		all[0], err = c.reader().Get(ctx, named[0])
	}
	if err != nil {
		return nil, err
	}
	fence, err := c.clients.AdmissionregistrationV1().ValidatingWebhookConfigurations().Get(ctx, names.Fence, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("reading the fence's registration: %w", err)
	}
	fenced := fencing.Covered(fence)
	return slices.DeleteFunc(all, func(crd *crds.CRD) bool { return !handback.Pending(crd) && !slices.Contains(fenced, crd.Name) }), nil
}

func (c *change) warnOfViews(ctx context.Context, crd *crds.CRD) {
	views, err := handback.StoredViews(ctx, c.clients, crd)
	if err != nil {
		c.wrap(yellow, "     Warning: ", "     ", "its objects could not be checked for stored views: "+text.Clip(observe.Cause(err), 200))
	} else if len(views) > 0 {
		c.wrap(yellow, "     Warning: ", "     ", "these objects are being deleted, and may be stored as views: "+text.Few(views))
	}
}

// annotateCRD sets an annotation, or removes it for "".
func (c *change) annotateCRD(ctx context.Context, crd *crds.CRD, key, value string) error {
	annotations := map[string]*string{key: &value}
	if value == "" {
		annotations[key] = nil
	}
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"uid": crd.UID, "annotations": annotations}})
	if err == nil {
		_, err = c.clients.Metadata.Resource(crds.Resource).Patch(ctx, crd.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	return err
}
