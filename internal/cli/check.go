package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/verdict"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner/helm"
	"github.com/crd-lifeguard/crd-lifeguard/internal/pipeline"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// checked is what an uninstall of one release would get.
type checked struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Allowed   bool   `json:"allowed"`
	// State says whether there are dependents.
	State      model.State  `json:"state"`
	Overridden bool         `json:"overridden,omitempty"`
	Resources  []checkedCRD `json:"resources,omitempty"`
	Messages   []string     `json:"messages,omitempty"`

	advice []text.Advice
}

type checkedCRD struct {
	CRD string `json:"crd"`
	model.Fact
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
	var records []helm.Stored
	var err error
	if len(args) == 0 {
		records, err = s.reader().LatestRecords(ctx, s.scope, "")
	} else {
		records = make([]helm.Stored, 1)
		records[0], err = s.findRelease(ctx, args[0])
	}
	if err != nil {
		return err
	}
	cfg, installed, err := s.serverConfig(ctx)
	if err != nil {
		return err
	}
	judge := pipeline.NewJudge(ctx, s.reader(), cfg)
	results := make([]checked, len(records))
	inParallel(ctx, len(records), func(i int) { results[i] = summarise(s.judge(ctx, judge, records[i], hooks)) })

	worst := model.Absent
	for _, state := range []model.State{model.Present, model.Unobserved} {
		if slices.ContainsFunc(results, func(result checked) bool { return result.State == state }) {
			worst = state
		}
	}
	err = s.emit(map[string][]checked{"releases": results}, func() {
		s.showChecked(results)
		if worst != model.Absent && (!installed || cfg.Mode == config.Warn) {
			s.say("Lifeguard is not installed or only warns, so nothing would stop such an uninstall.")
		}
	})
	if err != nil {
		return err
	}
	return exitFor(worst)
}

// judge gives the verdict on a stored record, and the release's real name.
func (s *session) judge(ctx context.Context, judge *pipeline.Judge, stored helm.Stored, hooks bool) (model.Owner, *verdict.Verdict) {
	attempt := helm.Uninstall{Before: stored}
	var err error
	attempt.Record, err = s.reader().Record(ctx, stored)
	if err == nil {
		attempt.Contents, err = attempt.Record.Contents()
	}
	if err != nil {
		return stored.StorageID(), pipeline.UnreadableUninstall(stored, err)
	}
	attempt.StartsHook = hooks && attempt.Record.HasPreDeleteHook()
	return attempt.Record.Owner(), judge.Uninstall(ctx, attempt)
}

// readerOf is the user, who may see every name in a verdict: it was made with their own rights.
func readerOf(v *verdict.Verdict) verdict.Reader {
	reader := verdict.Reader{ListsAll: sets.New[string](), RemoveOwner: owner.RemovalAdvice}
	for _, finding := range v.Findings {
		reader.ListsAll.Insert(finding.CRD.Name)
	}
	return reader
}

func (c checked) String() string { return c.Namespace + "/" + c.Name }

func summarise(release model.Owner, v *verdict.Verdict) checked {
	result := checked{Namespace: release.Namespace, Name: release.Name, Allowed: !v.Refused(), State: model.Absent, Overridden: v.Overridden}
	result.advice = v.Unmanaged()
	if v.Refused() {
		result.State = model.Present
		result.advice = v.Explain(readerOf(v))
	}
	if v.Has(model.Unobserved) {
		result.State = model.Unobserved
	}
	result.Messages = text.Lines(result.advice)
	for _, finding := range v.Findings {
		result.Resources = append(result.Resources, checkedCRD{CRD: finding.CRD.Name, Fact: finding.Fact(), Harms: finding.Harm().Words()})
	}
	return result
}

func (s *session) showChecked(results []checked) {
	if len(results) == 0 {
		s.say("There are no Helm releases.")
	}
	for _, result := range results {
		switch {
		case result.State == model.Unobserved:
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
func (s *session) findRelease(ctx context.Context, name string) (helm.Stored, error) {
	release := model.Release(s.namespace, name)
	if !release.Exists() {
		return helm.Stored{}, fmt.Errorf("%q is not the name of a Helm release", name)
	}
	var elsewhere string
	for _, namespace := range []string{release.Namespace, ""} {
		records, err := s.reader().LatestRecords(ctx, namespace, release.Name)
		if err != nil {
			return helm.Stored{}, err
		}
		for _, stored := range records {
			if stored.Namespace == release.Namespace {
				return stored, nil
			}
			if record, err := s.reader().Record(ctx, stored); err == nil && record.Owner().Is(release) {
				return stored, nil
			}
			elsewhere = "; try -n " + stored.Namespace
		}
	}
	return helm.Stored{}, fmt.Errorf("there is no release %s in namespace %s%s", release.Name, release.Namespace, elsewhere)
}

func (s *session) releaseNames(ctx context.Context) ([]string, error) {
	records, err := s.reader().LatestRecords(ctx, s.namespace, "")
	found := make([]string, len(records))
	for i, record := range records {
		found[i] = record.Release()
	}
	return found, err
}
