package cli

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cli/manifests"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/verdict"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/pipeline"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/registration/inforce"
)

// checked is what one removal would get.
type checked struct {
	// Kind is empty for a release.
	Kind      string `json:"kind,omitempty"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Allowed is the verdict, and Outcome what would really happen.
	Allowed bool     `json:"allowed"`
	Outcome prospect `json:"outcome"`
	// State says whether there are dependents.
	State      model.State  `json:"state"`
	Overridden bool         `json:"overridden,omitempty"`
	Resources  []checkedCRD `json:"resources,omitempty"`
	Messages   []string     `json:"messages,omitempty"`

	// heading is what the verdict is on, as in "shop/database: uninstall".
	heading string
	advice  []text.Advice
	// aftermath is more advice, which holds only if the guard does refuse.
	aftermath []text.Advice
}

type checkedCRD struct {
	CRD string `json:"crd"`
	model.Fact
	Harms      []string        `json:"harms,omitempty"`
	Count      int             `json:"count"`
	Dependents []checkedObject `json:"dependents,omitempty"`
	// Along are the volume claims and workloads that would be deleted with the Dependents.
	Along []model.Reference `json:"along,omitempty"`
}

type checkedObject struct {
	model.Reference
	Harms []string `json:"harms"`
}

type checkOptions struct {
	noHooks bool
	files   []string
	reader  manifests.Files
}

func (s *session) checkCommand() *cobra.Command {
	options := checkOptions{reader: manifests.Files{Stdin: s.streams.In}}
	cmd := &cobra.Command{
		Use:   "check [TARGET | -f FILE]",
		Short: "Say whether a removal would be refused, and why",
		Long: `Give the verdict that lifeguard would give on removing something. With no
target, check every Helm release, or those of the namespace given with -n.
It changes nothing, and needs no lifeguard server. While the guard is not in
force, it says what would happen instead.

` + subjectHelp + `

Exits with 0 if the verdict allows the removal, 1 if it refuses it, and 2 if
something could not be observed.`,
		Example: `  kubectl lifeguard check policy-controller -n cosign-system
  kubectl lifeguard check application/cert-manager -n argocd
  kubectl lifeguard check -f bundle.yaml`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: s.complete(s.releaseNames),
		RunE:              s.run(func(ctx context.Context, args []string) error { return s.check(ctx, args, options) }),
	}
	cmd.Flags().BoolVar(&options.noHooks, "no-hooks", false, "Judge helm uninstall --no-hooks")
	cmd.Flags().StringSliceVarP(&options.files, "filename", "f", nil, "Judge kubectl delete -f of a file, folder or URL, or - for standard input")
	cmd.Flags().BoolVarP(&options.reader.Recursive, "recursive", "R", false, "Also read the folders below one given with -f")
	return cmd
}

func (s *session) check(ctx context.Context, args []string, options checkOptions) error {
	if len(args) > 0 && len(options.files) > 0 {
		return errors.New("give a target or -f, not both")
	}
	observed := make(chan inforce.Observation, 1)
	go func() { observed <- inforce.Observe(ctx, s.clients, s.serverNamespace) }()
	cfg, err := s.serverConfig(ctx)
	if err != nil {
		return err
	}
	judge := pipeline.NewJudge(ctx, s.reader(), cfg)
	if s.output != "" {
		// A program gets exact counts.
		judge.Depth = pipeline.Every
	}
	var results []checked
	key, none := "releases", "There are no Helm releases."
	if len(options.files) > 0 {
		key, none = "objects", "Deleting these objects removes no operator and no CRD."
		results, err = s.checkFiles(ctx, judge, options)
	} else {
		results, err = s.checkSubjects(ctx, judge, args, !options.noHooks)
	}
	if err != nil {
		return err
	}
	if len(results) > 0 && results[0].Kind != "" {
		key = "objects"
	}
	guard := <-observed
	for i := range results {
		results[i].settle(guard)
	}
	err = s.emit(map[string]any{key: results, "guard": guard}, func() {
		if len(results) == 0 {
			s.say("%s", none)
		}
		s.showChecked(results)
		if outcomeUnder(guard) != refused {
			s.say("%s", guard.Sentence())
		}
	})
	if err != nil {
		return err
	}
	return exitFor(worstOf(results))
}

// settle fills in what depends on the state of the guard.
func (c *checked) settle(guard inforce.Observation) {
	c.Outcome = outcomeUnder(guard)
	// A removal that affects some CRD is sent to the guard, even if it harms nothing.
	if c.Allowed && (c.Outcome != failed || len(c.Resources) == 0) {
		c.Outcome = allowed
	}
	if c.Outcome == refused || c.Outcome == unobservedGuard {
		c.advice = append(c.advice, c.aftermath...)
	}
	c.Messages = text.Lines(c.advice)
}

// worstOf says whether anything is refused, and unobserved if any verdict is.
func worstOf(results []checked) model.State {
	worst := model.Absent
	for _, result := range results {
		if result.State == model.Unobserved {
			return model.Unobserved
		}
		if !result.Allowed {
			worst = model.Present
		}
	}
	return worst
}

func (s *session) checkSubjects(ctx context.Context, judge *pipeline.Judge, args []string, hooks bool) ([]checked, error) {
	if len(args) > 0 {
		about, err := s.findSubject(ctx, args[0])
		if err != nil {
			return nil, err
		}
		return []checked{summarise(s.judge(ctx, judge, about, hooks))}, nil
	}
	records, err := s.reader().LatestRecords(ctx, s.scope, "")
	results := make([]checked, len(records))
	inParallel(ctx, "Checking releases", len(records), func(i int) { results[i] = summarise(s.judge(ctx, judge, subject{record: &records[i]}, hooks)) })
	return results, err
}

// checkFiles gives a verdict for each object that lifeguard would judge, in the order in which kubectl
// deletes them.
func (s *session) checkFiles(ctx context.Context, judge *pipeline.Judge, options checkOptions) ([]checked, error) {
	var refs []model.ObjectRef
	for _, file := range options.files {
		listed, err := options.reader.Read(ctx, file)
		if err != nil {
			return nil, err
		}
		for _, object := range listed {
			kind := object.GroupVersionKind().GroupKind()
			refs = append(refs, model.ObjectRef{GroupKind: kind, Namespace: cmp.Or(object.GetNamespace(), s.namespace), Name: object.GetName()})
		}
	}
	if len(refs) == 0 {
		return nil, errors.New("there are no objects in " + text.And(options.files))
	}
	steps, err := judge.DeleteAll(ctx, refs)
	results := make([]checked, len(steps))
	for i, step := range steps {
		results[i] = summarise(judged{Verdict: step.Verdict})
		results[i].aftermath = step.Outcome()
	}
	return results, err
}

func summarise(v judged) checked {
	result := checked{Allowed: !v.Refused(), State: model.Absent, Overridden: v.Overridden}
	if v.release.Exists() {
		result.Namespace, result.Name = v.release.Namespace, v.release.Name
		result.heading = v.release.String() + ": uninstall"
	} else {
		result.Kind, result.Namespace, result.Name = v.Subject.String(), v.Subject.Namespace, v.Subject.Name
		result.heading = v.Subject.Title() + ": deletion"
	}
	switch {
	case v.Refused():
		result.advice = v.Explain(readerOf(v.Verdict))
	case v.Harmful():
		result.advice = v.Warning(readerOf(v.Verdict))
	default:
		result.advice = v.Notes(readerOf(v.Verdict))
	}
	for _, state := range []model.State{model.Present, model.Unobserved} {
		if v.Has(state) {
			result.State = state
		}
	}
	for _, finding := range v.Findings {
		result.Resources = append(result.Resources, summariseFinding(finding))
	}
	return result
}

func summariseFinding(finding *verdict.Finding) checkedCRD {
	result := checkedCRD{
		CRD: finding.CRD.Name, Fact: finding.Fact(), Harms: finding.Harm().Words(),
		Count: len(finding.Dependents), Along: model.References(finding.Along),
	}
	for _, dependent := range finding.Dependents {
		ref := model.ObjectRef{GroupKind: finding.CRD.GroupKind(), Namespace: dependent.Namespace, Name: dependent.Name}
		result.Dependents = append(result.Dependents, checkedObject{Reference: ref.Reference(), Harms: dependent.Harm.Words()})
	}
	return result
}

func (s *session) showChecked(results []checked) {
	for _, result := range results {
		switch {
		case result.Outcome == allowed && result.State != model.Absent:
			s.wrap(yellow, "! ", "  ", result.heading+" allowed, with a warning")
		case result.State == model.Unobserved && (result.Outcome == refused || result.Outcome == unobservedGuard):
			s.wrap(yellow, "? ", "  ", result.heading+" would be refused, because not all could be observed")
		case result.State == model.Unobserved:
			s.wrap(yellow, "? ", "  ", result.heading+" "+result.Outcome.words("do whatever harm could not be observed"))
		case result.Outcome != allowed:
			s.wrap(red, "✗ ", "  ", result.heading+" "+result.Outcome.words("do harm"))
		case result.Overridden:
			s.wrap(yellow, "✓ ", "  ", result.heading+" allowed by its override")
		case len(result.Resources) > 0:
			s.wrap(green, "✓ ", "  ", result.heading+" allowed; no custom resource would come to harm")
		case result.Kind != "":
			s.wrap(green, "✓ ", "  ", result.heading+" allowed; it takes nothing that a custom resource needs")
		default:
			s.wrap(green, "✓ ", "  ", result.heading+" allowed; it looks after no CRD")
		}
		s.explain("  ", result.advice)
	}
}
