package cli

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cli/manifests"
	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/pipeline"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// checked is what one removal would get.
type checked struct {
	// Kind is empty for a release.
	Kind      string `json:"kind,omitempty"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Allowed   bool   `json:"allowed"`
	// State says whether there are dependents.
	State      model.State  `json:"state"`
	Overridden bool         `json:"overridden,omitempty"`
	Resources  []checkedCRD `json:"resources,omitempty"`
	Messages   []string     `json:"messages,omitempty"`

	// heading is what the verdict is on, as in "shop/database: uninstall".
	heading string
	advice  []text.Advice
}

type checkedCRD struct {
	CRD string `json:"crd"`
	model.Fact
	Harms []string `json:"harms,omitempty"`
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
		Short: "Say what a removal would get, and why",
		Long: `Give the verdict that lifeguard would give on removing something. With no
target, check every Helm release, or those of the namespace given with -n.
It changes nothing, and needs no lifeguard server.

` + subjectHelp + `

Exits with 0 if allowed, 1 if refused, and 2 if something could not be observed.`,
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
	cfg, installed, err := s.serverConfig(ctx)
	if err != nil {
		return err
	}
	judge := pipeline.NewJudge(ctx, s.reader(), cfg)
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
	worst := worstOf(results)
	err = s.emit(map[string][]checked{key: results}, func() {
		if len(results) == 0 {
			s.say("%s", none)
		}
		s.showChecked(results)
		if worst != model.Absent && (!installed || cfg.Mode == config.Warn) {
			s.say("Lifeguard is not installed or only warns, so nothing would stop such a removal.")
		}
	})
	if err != nil {
		return err
	}
	return exitFor(worst)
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
	inParallel(ctx, len(records), func(i int) { results[i] = summarise(s.judge(ctx, judge, subject{record: &records[i]}, hooks)) })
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
		results[i] = summarise(judged{Verdict: step.Verdict}, step.Outcome()...)
	}
	return results, err
}

func summarise(v judged, more ...text.Advice) checked {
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
	result.advice = append(result.advice, more...)
	result.Messages = text.Lines(result.advice)
	for _, state := range []model.State{model.Present, model.Unobserved} {
		if v.Has(state) {
			result.State = state
		}
	}
	for _, finding := range v.Findings {
		result.Resources = append(result.Resources, checkedCRD{CRD: finding.CRD.Name, Fact: finding.Fact(), Harms: finding.Harm().Words()})
	}
	return result
}

func (s *session) showChecked(results []checked) {
	for _, result := range results {
		switch {
		case result.Allowed && result.State != model.Absent:
			s.wrap(yellow, "! ", "  ", result.heading+" allowed, with a warning")
		case result.State == model.Unobserved:
			s.wrap(yellow, "? ", "  ", result.heading+" would be refused, because not all could be observed")
		case !result.Allowed:
			s.wrap(red, "✗ ", "  ", result.heading+" would be refused")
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
