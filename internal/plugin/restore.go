package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/crd-lifeguard/crd-lifeguard/internal/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/snapshot"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// errListed ends a restore that only listed the snapshots.
var errListed = errors.New("listed the snapshots")

func (s *session) restoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore [SNAPSHOT... | -f FILE]",
		Short: "List snapshots, or create objects again from one or from a file",
		Long: `With no argument, list the snapshots that lifeguard's server has taken.
Otherwise create the saved objects again. An object that exists is never
overwritten. Finalizers are left for the controllers to add.`,
		Example: "  kubectl lifeguard restore\n  kubectl lifeguard restore snapshot-20270102-3f6c1e0a9b2d4c57\n" +
			"  kubectl lifeguard restore -f lifeguard-drain-20270102-101500-1234.yaml",
		ValidArgsFunction: s.complete(func(ctx context.Context) (found []string, err error) {
			err = s.snapshots().Entries().Each(ctx, func(entry snapshot.Entry) { found = append(found, entry.Name) })
			return found, err
		}),
	}
	file := cmd.Flags().StringP("filename", "f", "", "A backup file, or - for standard input")
	status := cmd.Flags().Bool("status", false, "Also restore each object's status, which its operator may take for current")
	return s.changing(cmd, "Created", func(ctx context.Context, c *change, args []string) error {
		switch {
		case *file == "" && len(args) == 0:
			return c.listSnapshots(ctx)
		case *file != "" && len(args) > 0:
			return errors.New("give either snapshots or a file")
		case *file == "-" && !c.yes && !c.dryRun:
			return errors.New("standard input cannot be both the file and the answer; add --yes")
		}
		saved, err := c.load(ctx, args, *file)
		if err != nil {
			return fmt.Errorf("%w. Nothing was created", err)
		}
		return c.restore(ctx, saved, *status)
	})
}

func (s *session) snapshots() snapshot.Store {
	return snapshot.Store{Clients: s.clients, Namespace: s.home}
}

func (s *session) listSnapshots(ctx context.Context) error {
	entries, err := s.snapshots().Entries().List(ctx)
	if err != nil {
		return fmt.Errorf("listing snapshots: %w", err)
	}
	slices.SortStableFunc(entries, func(a, b snapshot.Entry) int { return a.Created.Compare(b.Created) })
	err = s.emit(map[string][]snapshot.Entry{"snapshots": append([]snapshot.Entry{}, entries...)}, func() {
		if len(entries) == 0 {
			s.say("There are no snapshots in namespace %s. For a backup file, use -f.", s.home)
			return
		}
		// By CRD, because a column of CRD names would not fit in 80 characters.
		table, crd := tabwriter.NewWriter(s.out, 0, 0, 3, ' ', 0), ""
		slices.SortStableFunc(entries, func(a, b snapshot.Entry) int { return cmp.Compare(a.CRD, b.CRD) })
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
func (c *change) load(ctx context.Context, snapshots []string, name string) (all []*objects.Object, err error) {
	for _, stored := range snapshots {
		loaded, err := c.snapshots().Load(ctx, stored)
		if err != nil {
			return nil, fmt.Errorf("snapshot %s: %w", stored, err)
		}
		all = append(all, loaded...)
	}
	if name == "" {
		return all, nil
	}
	in := c.streams.In
	if name != "-" {
		file, err := os.Open(name)
		if err != nil {
			return nil, err
		}
		defer func() { _ = file.Close() }()
		in = file
	}
	if all, err = snapshot.Read(in); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return all, nil
}

func (c *change) restore(ctx context.Context, saved []*objects.Object, withStatus bool) error {
	byKind := map[string][]string{}
	for _, object := range saved {
		byKind[object.GetKind()] = append(byKind[object.GetKind()], objects.Name(object))
	}
	for _, kind := range slices.Sorted(maps.Keys(byKind)) {
		c.plan("Create %s, except those that exist: %s", text.Count(len(byKind[kind]), kind+" object"), text.Few(byKind[kind]))
	}
	if err := c.confirm(ctx); err != nil {
		return err
	}
	mapper, err := c.flags.ToRESTMapper()
	if err != nil {
		return err
	}
	creator := &creator{session: c.session, mapper: mapper, withStatus: withStatus}
	for _, wave := range ownersFirst(saved) {
		inParallel(ctx, len(wave), func(i int) { c.record(ref(wave[i]), creator.create(ctx, wave[i])) })
	}
	return nil
}
