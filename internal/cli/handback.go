package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-lifeguard/crd-lifeguard/conversion/adoption"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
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
	return s.asOperation(cmd, "Handed back", func(ctx context.Context, op *operation, args []string) error {
		if *all == (len(args) == 1) {
			return errors.New("give either the name of a CRD or --all")
		}
		return op.handBack(ctx, args)
	})
}

func (op *operation) handBack(ctx context.Context, named []string) error {
	pending, err := op.pendingCRDs(ctx, named)
	if err != nil {
		return err
	}
	if len(pending) == 0 {
		return op.stop("There is nothing to hand back.")
	}
	runs, err := op.serverRuns(ctx)
	if err != nil {
		return err
	}
	op.plan("Save %s in a file in this folder.", text.Count(len(pending), "CRD"))
	switches := make([]string, len(pending))
	var saved []*objects.Shelved
	for i, crd := range pending {
		switches[i] = op.planHandBack(ctx, crd, runs)
		op.warnOfViews(ctx, crd)
		whole, err := objects.Client{Clients: op.clients}.Get(ctx, kube.CRDResource, metav1.NamespaceNone, crd.Name)
		if err != nil {
			return err
		}
		saved = append(saved, op.shelf.Add(whole))
	}
	if err := op.confirm(ctx); err != nil {
		return err
	}
	if err := op.backUp(ctx, "hand-back", saved); err != nil {
		return err
	}
	for i, crd := range pending {
		err := op.annotateCRD(ctx, crd, names.Adopt, switches[i])
		if err == nil {
			err = adoption.HandBack(ctx, op.clients.CRDs, crd.Name)
		}
		// A running server lowers the fence itself, once no API server can be calling it any more.
		if err == nil && !runs {
			err = adoption.Unfence(ctx, op.clients, crd.Name)
		}
		op.record("crd "+crd.Name, err)
	}
	return nil
}

// planHandBack adds a CRD to the plan, and returns the value that its adopt annotation must get.
func (op *operation) planHandBack(ctx context.Context, crd *model.CRD, serverRuns bool) string {
	orphaned := op.reader().ConversionService(ctx, crd).State == model.Absent
	step := "Hand back " + crd.Name + "."
	adopt := crd.Adopt
	switch {
	case serverRuns && orphaned:
		adopt = model.AdoptNever
		step += " Set " + names.Adopt + "=false on it, or the running server would adopt it again."
	case crd.Adopt == model.AdoptAlways:
		adopt = ""
		step += " Remove its " + names.Adopt + " annotation."
	}
	if orphaned {
		step += " Its own conversion Service is missing, so its objects become unreadable again."
	}
	op.plan("%s", step)
	return adopt
}

// pendingCRDs returns the named CRD, or all, that are adopted or that an interrupted run left fenced.
func (op *operation) pendingCRDs(ctx context.Context, named []string) (all []*model.CRD, err error) {
	if len(named) == 0 {
		all, err = op.reader().CRDs(ctx)
	} else {
		all = make([]*model.CRD, 1)
		all[0], err = op.reader().CRD(ctx, named[0])
	}
	if err != nil {
		return nil, err
	}
	fence, err := op.clients.AdmissionregistrationV1().ValidatingWebhookConfigurations().Get(ctx, names.Fence, metav1.GetOptions{})
	if kube.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("reading the fence's registration: %w", err)
	}
	fenced := adoption.Fenced(fence)
	return slices.DeleteFunc(all, func(crd *model.CRD) bool { return !crd.NeedsHandBack() && !slices.Contains(fenced, crd.Name) }), nil
}

func (op *operation) warnOfViews(ctx context.Context, crd *model.CRD) {
	views, err := op.reader().StoredViews(ctx, crd)
	if err != nil {
		op.wrap(yellow, "     Warning: ", "     ", "its objects could not be checked for stored views: "+text.Clip(kube.Cause(err), 200))
	} else if len(views) > 0 {
		op.wrap(yellow, "     Warning: ", "     ", "these objects are being deleted, and may be stored as views: "+text.Few(views))
	}
}

// annotateCRD sets an annotation, or removes it for "".
func (op *operation) annotateCRD(ctx context.Context, crd *model.CRD, key, value string) error {
	annotations := map[string]*string{key: &value}
	if value == "" {
		annotations[key] = nil
	}
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"uid": crd.UID, "annotations": annotations}})
	if err == nil {
		_, err = op.clients.Metadata.Resource(kube.CRDResource).Patch(ctx, crd.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	return err
}
