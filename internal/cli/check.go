package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cli/manifests"
	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/pipeline"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
	"github.com/crd-lifeguard/crd-lifeguard/webhook/registration/inforce"
)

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
	key, none := "releases", "There are no Helm releases."
	var listed []model.ObjectRef
	if len(options.files) > 0 {
		key, none = "objects", "Deleting these objects removes no operator and no CRD."
		if listed, err = s.readRefs(ctx, options); err != nil {
			return err
		}
	}
	checkUnder := func(cfg *config.Config) ([]checked, error) {
		judge := pipeline.NewJudge(ctx, s.reader(), cfg)
		judge.LooksEverywhere = true
		if s.output != "" {
			// A program gets exact counts.
			judge.Depth = pipeline.Every
		}
		if len(listed) > 0 {
			return checkListed(ctx, judge, listed)
		}
		return s.checkSubjects(ctx, judge, args, !options.noHooks)
	}
	results, err := withIgnoredHarm(cfg, checkUnder)
	if err != nil {
		return err
	}
	if len(results) > 0 && results[0].Kind != "" {
		key = "objects"
	}
	guard := <-observed
	for i := range results {
		results[i].settle(guard)
		results[i].Messages = s.lines(results[i].advice)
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

// withIgnoredHarm gives the verdicts under a configuration. Those that it allows only because it leaves some release alone
// say what they harm.
func withIgnoredHarm(cfg *config.Config, checkUnder func(*config.Config) ([]checked, error)) ([]checked, error) {
	results, err := checkUnder(cfg)
	if err != nil || !cfg.IgnoresSome() {
		return results, err
	}
	strict, err := checkUnder(cfg.IgnoringNone())
	for _, harmful := range slices.DeleteFunc(strict, func(result checked) bool { return result.Allowed }) {
		harmful.Allowed, harmful.aftermath = true, nil
		harmful.advice = append([]text.Advice{{Text: "Lifeguard's configuration leaves this operator alone, so it neither refuses nor saves."}}, harmful.remaining...)
		switch i := slices.IndexFunc(results, func(result checked) bool { return result.heading == harmful.heading }); {
		case i < 0:
			results = append(results, harmful)
		case results[i].Allowed:
			results[i] = harmful
		}
	}
	return results, err
}

// readRefs returns the objects that the files list.
func (s *session) readRefs(ctx context.Context, options checkOptions) ([]model.ObjectRef, error) {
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
	return refs, nil
}

// checkListed gives a verdict for each object that lifeguard would judge, in the order in which kubectl deletes them.
func checkListed(ctx context.Context, judge *pipeline.Judge, refs []model.ObjectRef) ([]checked, error) {
	steps, err := judge.DeleteAll(ctx, refs)
	results := make([]checked, len(steps))
	for i, step := range steps {
		results[i] = summarise(judged{Verdict: step.Verdict})
		results[i].aftermath = step.Outcome()
	}
	return results, err
}
