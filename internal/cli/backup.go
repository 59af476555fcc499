package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/backup"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/pipeline"
	"github.com/crd-lifeguard/crd-lifeguard/internal/progress"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// backedUp is the JSON and YAML output of backup.
type backedUp struct {
	File string `json:"file,omitempty"`
	// Objects counts all in the file, and CRDs names those whose objects are there.
	Objects    int           `json:"objects"`
	CRDs       []string      `json:"crds"`
	Owned      int           `json:"owned"`
	Unobserved []cluster.Gap `json:"unobserved,omitempty"`
}

func (s *session) backupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup TARGET",
		Short: "Save an operator's CRDs, their objects and what those own",
		Long: `Write lifeguard-backup-*.yaml in this folder, with the CRDs that a removal of
the target would affect, their objects, and all that those own, Secrets too.
It changes nothing in the cluster. A backup never holds a volume's data.

` + subjectHelp,
		Example:           "  kubectl lifeguard backup cert-manager -n cert-manager\n  kubectl lifeguard backup crd/certificates.cert-manager.io",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: s.complete(s.releaseNames),
	}
	ignoreUnobserved := addIgnoreUnobserved(cmd)
	cmd.RunE = s.run(func(ctx context.Context, args []string) error { return s.backup(ctx, args[0], *ignoreUnobserved) })
	return cmd
}

// backupRun writes one backup. It keeps only the UIDs of the objects in memory.
type backupRun struct {
	*removalSet
	file *backup.File
	// namespaces are those that go with the target.
	namespaces []string
}

func (s *session) backup(ctx context.Context, target string, ignoreUnobserved bool) error {
	run := &backupRun{removalSet: &removalSet{operation: &operation{session: s}, roots: cluster.Roots{}, ignoreUnobserved: ignoreUnobserved}}
	scopes, err := run.findScopes(ctx, target)
	if err != nil {
		return err
	}
	result := backedUp{CRDs: []string{}}
	if len(scopes) == 0 {
		return s.emit(result, func() { s.say("The removal of %s affects no CRD, so there is nothing to save.", target) })
	}
	run.file, err = backup.Create("backup")
	if err != nil {
		return fmt.Errorf("the backup could not be written: %w", err)
	}
	for _, crd := range slices.SortedFunc(maps.Keys(scopes), func(a, b *model.CRD) int { return cmp.Compare(a.Name, b.Name) }) {
		result.CRDs = append(result.CRDs, crd.Name)
		if err == nil {
			err = run.saveCRD(ctx, crd, scopes[crd], len(result.CRDs) == 1)
		}
	}
	if err == nil {
		err = run.saveChildren(ctx)
	}
	if err := run.file.Close(err); err != nil {
		return fmt.Errorf("no backup was written: %w", err)
	}
	result.File, result.Objects, result.Owned, result.Unobserved = run.file.Name(), run.file.Count, len(run.children), run.outcome.Unobserved
	return s.emit(result, func() { run.show(result) })
}

// findScopes returns the CRDs to save, each with the one namespace whose objects matter, or "" for all.
func (b *backupRun) findScopes(ctx context.Context, target string) (map[*model.CRD]string, error) {
	about, err := b.findSubject(ctx, target)
	if err != nil {
		return nil, err
	}
	cfg, err := b.serverConfig(ctx)
	if err != nil {
		return nil, err
	}
	judge := pipeline.NewJudge(ctx, b.reader(), cfg.IgnoringNone())
	judge.Depth = pipeline.NoObjects
	judge.IgnoresOverrides = true
	b.crds, err = judge.CRDs(ctx)
	if err != nil {
		return nil, err
	}
	scopes := map[*model.CRD]string{}
	if about.node.GroupKind == model.CRDKind {
		// A verdict would pass over one that is Terminating or left alone.
		i := slices.IndexFunc(b.crds, func(crd *model.CRD) bool { return crd.Name == about.node.Name })
		if i >= 0 {
			scopes[b.crds[i]] = metav1.NamespaceAll
		}
		return scopes, nil
	}
	about.node.Deleting = false
	v := b.judge(ctx, judge, about, false)
	if v.Has(model.Unobserved) {
		return nil, errors.New(strings.Join(text.Lines(v.Remaining(readerOf(v.Verdict))), " "))
	}
	for _, finding := range v.Findings {
		if !finding.CRD.BuiltIn {
			scopes[finding.CRD] = finding.Namespace()
		}
	}
	b.namespaces = sets.List(v.Namespaces)
	return scopes, nil
}

// saveCRD writes a CRD and its objects, and the Namespaces too if it is the first.
func (b *backupRun) saveCRD(ctx context.Context, crd *model.CRD, namespace string, first bool) error {
	var namespaces []string
	if first {
		namespaces = b.namespaces
	}
	definitions, err := backup.Definitions(ctx, b.clients, crd.Name, namespaces...)
	if err := cmp.Or(err, b.file.Add(definitions...)); err != nil || !crd.Established {
		return err
	}
	client := objects.Client{Clients: b.clients, CRD: crd}
	task := progress.Start(ctx, "Saving "+crd.Kind+" objects", 0)
	defer task.End()
	isNew := func(object metav1.Object) bool {
		_, saved := b.roots[object.GetUID()]
		return !saved
	}
	err = kube.InAnyVersion(crd, func(resource schema.GroupVersionResource) error {
		return client.Originals(ctx, resource, namespace, isNew, func(original *objects.Packed) error {
			task.Step()
			b.roots[original.GetUID()] = original.GetNamespace()
			return b.file.Add(original)
		})
	})
	if err != nil {
		return fmt.Errorf("saving the objects of %s: %w", crd.Name, err)
	}
	if namespace == metav1.NamespaceAll {
		b.whole = append(b.whole, crd.Name)
	}
	return nil
}

func (b *backupRun) saveChildren(ctx context.Context) error {
	if err := b.find(ctx); err != nil {
		return err
	}
	const atOnce = 200
	for children := range slices.Chunk(b.children, atOnce) {
		targets, err := b.readChildren(ctx, children)
		for _, child := range targets {
			err = cmp.Or(err, b.file.Add(child.saved.Open()))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *backupRun) show(result backedUp) {
	b.say("Saved %s and %s in %s", text.Count(len(result.CRDs), "CRD"), text.Count(len(b.roots), "object"), result.File)
	if len(b.children) > 0 {
		b.say("It also has what they own: %s.", describe(b.children))
	}
	b.advise("", "To bring them back", text.Command("kubectl", "lifeguard", "restore", "-f", result.File))
	b.say("That will not bring back the data on volumes, or anything outside the cluster.")
}
