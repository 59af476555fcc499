package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cli/manifests"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// restoreOptions are the flags that say how an object is restored.
type restoreOptions struct{ withStatus, discardEdits bool }

func (s *session) restoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore [SNAPSHOT... | -f FILE... | --views CRD]",
		Short: "List snapshots, or create objects again from one or from a file",
		Long: `With no argument, list the snapshots that lifeguard's server has taken.
Otherwise create the saved CRDs, Namespaces and objects again, and attach what a
rescue has kept of their children. An object that exists is never overwritten.
Finalizers are left for the controllers to add.

-f takes whatever kubectl create -f takes.`,
		Example: "  kubectl lifeguard restore\n  kubectl lifeguard restore snapshot-20270102-3f6c1e0a9b2d4c57\n" +
			"  kubectl lifeguard restore -f lifeguard-drain-20270102-101500-1234.yaml",
		ValidArgsFunction: s.complete(s.snapshotNames),
	}
	var options restoreOptions
	files := cmd.Flags().StringSliceP("filename", "f", nil, "A file, a folder, a URL, or - for standard input")
	recursive := cmd.Flags().BoolP("recursive", "R", false, "Also read the folders below a folder")
	views := cmd.Flags().String("views", "", "Put the originals back in this CRD's objects that are stored as views")
	cmd.Flags().BoolVar(&options.withStatus, "status", false, "Restore each object's status even if its CRD exists; the operator may take it for current")
	cmd.Flags().BoolVar(&options.discardEdits, discardEditsFlag, false, "Take the original of a view even if the view was edited")
	cmd.MarkFlagsMutuallyExclusive("filename", "views")
	return s.asOperation(cmd, "Created", func(ctx context.Context, op *operation, args []string) error {
		switch {
		case len(args) > 0 && (len(*files) > 0 || *views != ""):
			return errors.New("give either snapshots, files or --views; each file needs a -f of its own")
		case *views != "":
			op.verb = "Restored"
			return op.restoreViews(ctx, *views, options)
		case len(args)+len(*files) == 0:
			return op.listSnapshots(ctx)
		case slices.Contains(*files, manifests.Stdin) && !op.yes && !op.dryRun:
			return errors.New("standard input cannot be both the file and the answer; add --yes")
		}
		all, err := op.load(ctx, args, *files, manifests.Files{Stdin: op.streams.In, Recursive: *recursive})
		if err != nil {
			return fmt.Errorf("%w. Nothing was created", err)
		}
		return op.restore(ctx, all, options)
	})
}

// load reads everything before anything is created, so that damage stops the restore whole.
func (op *operation) load(ctx context.Context, snapshots, files []string, reader manifests.Files) ([]*objects.Shelved, error) {
	var all []*objects.Shelved
	for _, name := range snapshots {
		loaded, err := manifests.ReadSnapshot(ctx, op.snapshots(), name)
		if err != nil {
			return nil, err
		}
		all = append(all, loaded...)
	}
	for _, name := range files {
		loaded, err := reader.Read(ctx, name)
		if err != nil {
			return nil, err
		}
		if len(loaded) == 0 {
			return nil, fmt.Errorf("%s: it holds no object", name)
		}
		all = append(all, loaded...)
	}
	return all, nil
}

func (op *operation) restore(ctx context.Context, all []*objects.Shelved, options restoreOptions) error {
	saved, all, err := index(all)
	if err != nil {
		return fmt.Errorf("%w. Nothing was created", err)
	}
	for _, group := range byKind(all) {
		listed := make([]string, len(group))
		for i, object := range group {
			listed[i] = objects.Name(object)
			if object.GetName() == "" {
				listed[i] += object.Open().GenerateName
			}
		}
		op.plan("Create %s, except those that exist: %s", text.Count(len(group), group[0].GroupVersionKind().Kind+" object"), text.Few(listed))
	}
	if slices.ContainsFunc(all, func(object *objects.Shelved) bool { return objects.Ref(object).GroupKind == model.ClaimKind }) {
		op.say("A volume claim that is created again gets its data back only if its volume was kept.")
	}
	op.warnOfOperators(ctx, all)
	if err := op.confirm(ctx); err != nil {
		return err
	}
	mapper, err := op.flags.ToRESTMapper()
	if err != nil {
		return err
	}
	creator := &creator{operation: op, restoreOptions: options, saved: saved, mapper: mapper}
	for _, wave := range saved.waves(all) {
		perObject(ctx, "Creating", len(wave), func(i int) { creator.restore(ctx, wave[i]) })
	}
	return nil
}
