package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/crd-lifeguard/crd-lifeguard/internal/backup"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cli/manifests"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// errListed ends a restore that only listed the snapshots.
var errListed = errors.New("listed the snapshots")

// restoreOptions are the flags that say how an object is restored.
type restoreOptions struct{ withStatus, discardEdits bool }

func (s *session) restoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore [SNAPSHOT... | -f FILE... | --views CRD]",
		Short: "List snapshots, or create objects again from one or from a file",
		Long: `With no argument, list the snapshots that lifeguard's server has taken.
Otherwise create the saved objects again, and attach what a rescue has kept of
their children. An object that exists is never overwritten. Finalizers are left
for the controllers to add.

-f takes whatever kubectl create -f takes.`,
		Example: "  kubectl lifeguard restore\n  kubectl lifeguard restore snapshot-20270102-3f6c1e0a9b2d4c57\n" +
			"  kubectl lifeguard restore -f lifeguard-drain-20270102-101500-1234.yaml",
		ValidArgsFunction: s.complete(func(ctx context.Context) (found []string, err error) {
			err = s.snapshots().Entries().Each(ctx, func(entry backup.Entry) { found = append(found, entry.Name) })
			return found, err
		}),
	}
	var options restoreOptions
	files := cmd.Flags().StringSliceP("filename", "f", nil, "A file, a folder, a URL, or - for standard input")
	recursive := cmd.Flags().BoolP("recursive", "R", false, "Also read the folders below a folder")
	views := cmd.Flags().String("views", "", "Put the originals back in this CRD's objects that are stored as views")
	cmd.Flags().BoolVar(&options.withStatus, "status", false, "Also restore each object's status, which its operator may take for current")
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

func (s *session) snapshots() backup.Store {
	return backup.Store{Clients: s.clients, Namespace: s.serverNamespace}
}

func (s *session) listSnapshots(ctx context.Context) error {
	entries, err := s.snapshots().Entries().List(ctx)
	if err != nil {
		return fmt.Errorf("listing snapshots: %w", err)
	}
	slices.SortStableFunc(entries, func(a, b backup.Entry) int { return a.Created.Compare(b.Created) })
	err = s.emit(map[string][]backup.Entry{"snapshots": append([]backup.Entry{}, entries...)}, func() {
		if len(entries) == 0 {
			s.say("There are no snapshots in namespace %s. For a backup file, use -f.", s.serverNamespace)
			return
		}
		// By CRD, because a column of CRD names would not fit in 80 characters.
		table := tabwriter.NewWriter(s.out, 0, 0, 3, ' ', 0)
		crd := ""
		slices.SortStableFunc(entries, func(a, b backup.Entry) int { return cmp.Compare(a.CRD, b.CRD) })
		for _, entry := range entries {
			if entry.CRD != crd {
				crd = entry.CRD
				_, _ = fmt.Fprintln(table, text.Line(crd))
			}
			_, _ = fmt.Fprintf(table, "  %s\t%s\t%s ago\n", entry.Name, text.Count(entry.Objects, "object"), duration.HumanDuration(time.Since(entry.Created)))
		}
		_ = table.Flush()
	})
	return cmp.Or(err, errListed)
}

// load reads everything before anything is created, so that damage stops the restore whole.
func (op *operation) load(ctx context.Context, snapshots, files []string, reader manifests.Files) ([]*objects.Object, error) {
	var all []*objects.Object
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

func (op *operation) restore(ctx context.Context, all []*objects.Object, options restoreOptions) error {
	saved, all, err := index(all)
	if err != nil {
		return fmt.Errorf("%w. Nothing was created", err)
	}
	for _, group := range byKind(all) {
		listed := make([]string, len(group))
		for i, object := range group {
			listed[i] = text.Name(object.GetNamespace(), cmp.Or(object.GetName(), object.GetGenerateName()))
		}
		op.plan("Create %s, except those that exist: %s", text.Count(len(group), group[0].GetKind()+" object"), text.Few(listed))
	}
	if slices.ContainsFunc(all, func(object *objects.Object) bool { return identity(object).GroupKind == model.ClaimKind }) {
		op.say("A volume claim that is created again gets its data back only if its volume was kept.")
	}
	if err := op.confirm(ctx); err != nil {
		return err
	}
	mapper, err := op.flags.ToRESTMapper()
	if err != nil {
		return err
	}
	creator := &creator{operation: op, restoreOptions: options, saved: saved, mapper: mapper}
	for _, wave := range saved.waves(all) {
		inParallel(ctx, len(wave), func(i int) { creator.restore(ctx, wave[i]) })
	}
	return nil
}
