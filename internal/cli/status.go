package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cli/doctor"
	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/impact"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/pipeline"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/registration/inforce"
)

// status is what the command of that name prints.
type status struct {
	*doctor.Lifeguard
	CRDs []crdRow `json:"crds"`
	// CRDsUnobserved says why there are no rows.
	CRDsUnobserved string `json:"crdsUnobserved,omitempty"`
}

type crdRow struct {
	Name string `json:"name"`
	// Objects is null if they could not be counted, and Reason then says why.
	Objects   *int64            `json:"objects"`
	Reason    string            `json:"reason,omitempty"`
	Operators []model.Reference `json:"operators"`
	Installer model.Reference   `json:"installer,omitzero"`
	// Guarded are the removals that are judged. There are none unless the guard is in force.
	Guarded []string `json:"guarded"`
}

func (s *session) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "status",
		Short: "Say whether the guard is in force, and what it guards",
		Long: `Send a dry run through the API server to lifeguard's server. Then list each CRD
with its objects, its operator, what installed that, and the removals that are
guarded. It changes nothing.

Exits with 0 if the guard is in force, 1 if it is not, and 2 if that could not
be observed.`,
		Example: "  kubectl lifeguard status\n  kubectl lifeguard status -o json",
		Args:    cobra.NoArgs,
		RunE:    s.run(func(ctx context.Context, _ []string) error { return s.status(ctx) }),
	}
}

func (s *session) status(ctx context.Context) error {
	// What is guarded depends on what the server looks at.
	cfg, unobserved := s.reader().Config(ctx, s.serverNamespace)
	judge := pipeline.NewJudge(ctx, s.reader(), cmp.Or(cfg, config.Default()))
	var result status
	var observing sync.WaitGroup
	observing.Go(func() { result.Lifeguard = doctor.ExamineLifeguard(ctx, s.clients, judge, s.serverNamespace) })
	lineage, err := judge.Lineage(ctx)
	observing.Wait()

	result.CRDs = []crdRow{}
	if unobserved = cmp.Or(unobserved, err); unobserved == nil {
		result.CRDs, unobserved = s.crdRows(ctx, lineage, result.Guard)
	}
	if unobserved != nil {
		result.CRDsUnobserved = kube.Cause(unobserved)
	}
	if err := s.emit(result, func() { s.showStatus(result) }); err != nil {
		return err
	}
	switch result.Guard.State {
	case model.Present:
		return nil
	case model.Absent:
		return exitProblem
	default:
		return exitUnknown
	}
}

func (s *session) crdRows(ctx context.Context, lineage *impact.Lineage, guard inforce.Observation) ([]crdRow, error) {
	exempt, err := s.reader().NamespacesOutside(ctx, guard.NamespaceSelector)
	if err != nil {
		return []crdRow{}, err
	}
	coverageOf := lineage.Coverage(exempt)
	rows := make([]crdRow, len(lineage.CRDs))
	inParallel(ctx, "Counting objects", len(rows), func(i int) {
		crd := lineage.CRDs[i]
		coverage := coverageOf(crd)
		row := crdRow{Name: crd.Name, Operators: []model.Reference{}, Guarded: []string{}}
		if count, err := s.reader().Count(ctx, crd); err != nil {
			row.Reason = kube.Cause(err)
		} else {
			row.Objects = &count
		}
		for _, workload := range coverage.Operators {
			row.Operators = append(row.Operators, workload.Ref().Reference())
		}
		row.Installer = model.Reference{Kind: string(coverage.Installer.Kind), Namespace: coverage.Installer.Namespace, Name: coverage.Installer.Name}
		if guard.State == model.Present {
			row.Guarded = coverage.Removals
		}
		rows[i] = row
	})
	return rows, nil
}

func (s *session) showStatus(result status) {
	guard := result.Guard
	if guard.Reached() {
		s.say("%s %s, in %s mode", names.Product, guard.Version, guard.Mode)
	}
	switch {
	case guard.State == model.Present:
		s.wrap(green, "✓ ", "  ", guard.Sentence())
	case guard.Cause == inforce.NotInstalled:
		s.wrap(red, "✗ ", "  ", guard.Sentence())
	}
	if guard.NamespaceSelector != "" {
		s.wrap(yellow, "- ", "  ", "Your platform lets the guard see only namespaces that match "+guard.NamespaceSelector)
	}
	if guard.ObjectSelector != "" {
		s.wrap(yellow, "- ", "  ", "Your platform lets the guard see only objects that match "+guard.ObjectSelector)
	}
	for _, finding := range result.Diagnose() {
		s.showFinding(finding)
	}
	s.blank()
	switch {
	case result.CRDsUnobserved != "":
		s.wrap(yellow, "? ", "  ", "Could not list the CRDs and their operators: "+result.CRDsUnobserved)
	case len(result.CRDs) == 0:
		s.say("There are no CRDs.")
	default:
		s.showRows(result.CRDs, guard)
	}
}

func (s *session) showRows(rows []crdRow, guard inforce.Observation) {
	heading := "GUARDED"
	if guard.Mode == config.Warn {
		heading = "WARNED OF"
	}
	nothing := "none"
	if outcome := outcomeUnder(guard); outcome == uncertain || outcome == unobservedGuard {
		nothing = "?"
	}
	table := tabwriter.NewWriter(s.out, 0, 0, 3, ' ', 0)
	_, _ = fmt.Fprintln(table, "CRD\tOBJECTS\tOPERATOR\tINSTALLER\t"+heading)
	for _, row := range rows {
		objects := "?"
		if row.Objects != nil {
			objects = strconv.FormatInt(*row.Objects, 10)
		}
		installer := "-"
		if row.Installer.Name != "" {
			installer = row.Installer.Ref().Title()
		}
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", row.Name, objects, operatorCell(row.Operators), installer, cmp.Or(strings.Join(row.Guarded, ","), nothing))
	}
	_ = table.Flush()
}

func operatorCell(operators []model.Reference) string {
	if len(operators) == 0 {
		return "-"
	}
	cell := text.Name(operators[0].Namespace, operators[0].Name)
	if len(operators) > 1 {
		cell += fmt.Sprintf(" +%d", len(operators)-1)
	}
	return cell
}
