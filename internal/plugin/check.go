package plugin

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/crds"
	"github.com/crd-lifeguard/crd-lifeguard/internal/observe"
	"github.com/crd-lifeguard/crd-lifeguard/internal/release"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
	"github.com/crd-lifeguard/crd-lifeguard/internal/verdict"
)

// checked is what an uninstall of one release would get.
type checked struct {
	release.ID
	Allowed bool `json:"allowed"`
	// State says whether there are dependents.
	State      observe.State  `json:"state"`
	Overridden bool           `json:"overridden,omitempty"`
	Resources  []checkedStake `json:"resources,omitempty"`
	Messages   []string       `json:"messages,omitempty"`

	advice []text.Advice
}

type checkedStake struct {
	CRD string `json:"crd"`
	observe.Fact
	Harms []string `json:"harms,omitempty"`
}

func (s *session) checkCommand() *cobra.Command {
	var noHooks bool
	cmd := &cobra.Command{
		Use:   "check [RELEASE]",
		Short: "Say what a Helm uninstall would get, and why",
		Long: `Give the verdict that lifeguard would give on helm uninstall. With no name,
check every release, or those of the namespace given with -n.
It changes nothing, and needs no lifeguard server.

Exits with 0 if allowed, 1 if refused, and 2 if something could not be observed.`,
		Example:           "  kubectl lifeguard check policy-controller -n cosign-system\n  kubectl lifeguard check",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: s.complete(s.releaseNames),
		RunE:              s.run(func(ctx context.Context, args []string) error { return s.check(ctx, args, !noHooks) }),
	}
	cmd.Flags().BoolVar(&noHooks, "no-hooks", false, "Judge helm uninstall --no-hooks")
	return cmd
}

func (s *session) check(ctx context.Context, args []string, hooks bool) error {
	var records []release.Stored
	var err error
	if len(args) == 0 {
		records, err = release.Latest(ctx, s.clients, s.scope, "")
	} else {
		records = make([]release.Stored, 1)
		records[0], err = s.findRelease(ctx, release.ID{Namespace: s.namespace, Name: args[0]})
	}
	if err != nil {
		return err
	}
	cfg, installed, err := s.serverConfig(ctx)
	if err != nil {
		return err
	}
	judge, results := verdict.NewJudge(ctx, s.reader(), cfg), make([]checked, len(records))
	inParallel(ctx, len(records), func(i int) { results[i] = summarise(s.judge(ctx, judge, records[i], hooks)) })

	worst := observe.Absent
	for _, state := range []observe.State{observe.Present, observe.Unobserved} {
		if slices.ContainsFunc(results, func(result checked) bool { return result.State == state }) {
			worst = state
		}
	}
	err = s.emit(map[string][]checked{"releases": results}, func() {
		s.showChecked(results)
		if worst != observe.Absent && (!installed || cfg.Mode == config.Warn) {
			s.say("Lifeguard is not installed or only warns, so nothing would stop such an uninstall.")
		}
	})
	if err != nil {
		return err
	}
	return exitFor(worst)
}

// judge gives the verdict on a stored record, and the release's real name.
func (s *session) judge(ctx context.Context, judge *verdict.Judge, stored release.Stored, hooks bool) (release.ID, *verdict.Verdict) {
	attempt := verdict.Attempt{Before: stored}
	var err error
	if attempt.Record, err = stored.Load(ctx, s.clients); err == nil {
		attempt.Contents, err = attempt.Record.Contents()
	}
	if err != nil {
		return stored.KeptAs(), verdict.Unreadable(stored, err)
	}
	attempt.StartsHook = hooks && attempt.Record.HasPreDeleteHook()
	return attempt.Record.ID(), judge.Uninstall(ctx, attempt)
}

// The caller has listed these objects with their own rights.
func listed(*crds.CRD, string) bool { return true }

func summarise(id release.ID, v *verdict.Verdict) checked {
	result := checked{ID: id, Allowed: !v.Refused(), State: observe.Absent, Overridden: v.Overridden, advice: v.Idle()}
	if v.Refused() {
		if result.State, result.advice = observe.Present, v.Explain(listed); v.Has(observe.Unobserved) {
			result.State = observe.Unobserved
		}
	}
	result.Messages = text.Lines(result.advice)
	for _, finding := range v.Findings {
		result.Resources = append(result.Resources, checkedStake{CRD: finding.CRD.Name, Fact: finding.Fact, Harms: finding.Harm().Words()})
	}
	return result
}

func (s *session) showChecked(results []checked) {
	if len(results) == 0 {
		s.say("There are no Helm releases.")
	}
	for _, result := range results {
		switch {
		case result.State == observe.Unobserved:
			s.wrap(yellow, "? ", "  ", result.String()+": uninstall would be refused, because not all could be observed")
		case !result.Allowed:
			s.wrap(red, "✗ ", "  ", result.String()+": uninstall would be refused")
		case result.Overridden:
			s.wrap(yellow, "✓ ", "  ", result.String()+": uninstall allowed by its override")
		case len(result.Resources) > 0:
			s.wrap(green, "✓ ", "  ", result.String()+": uninstall allowed; no custom resource would come to harm")
		default:
			s.wrap(green, "✓ ", "  ", result.String()+": uninstall allowed; it looks after no CRD")
		}
		s.explain("  ", result.advice)
	}
}

// findRelease returns a release's newest record, from its namespace or from wherever Flux keeps it.
func (s *session) findRelease(ctx context.Context, id release.ID) (release.Stored, error) {
	if !id.Valid() {
		return release.Stored{}, fmt.Errorf("%q is not the name of a Helm release", id.Name)
	}
	var elsewhere string
	for _, namespace := range []string{id.Namespace, ""} {
		records, err := release.Latest(ctx, s.clients, namespace, id.Name)
		if err != nil {
			return release.Stored{}, err
		}
		for _, stored := range records {
			if stored.Namespace == id.Namespace {
				return stored, nil
			}
			if record, err := stored.Load(ctx, s.clients); err == nil && record.ID() == id {
				return stored, nil
			}
			elsewhere = "; try -n " + stored.Namespace
		}
	}
	return release.Stored{}, fmt.Errorf("there is no release %s in namespace %s%s", id.Name, id.Namespace, elsewhere)
}

func (s *session) releaseNames(ctx context.Context) ([]string, error) {
	records, err := release.Latest(ctx, s.clients, s.namespace, "")
	found := make([]string, len(records))
	for i, record := range records {
		found[i] = record.Release()
	}
	return found, err
}
