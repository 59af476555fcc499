package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/backup"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// operation is what every command that alters the cluster goes through: a plan, a question, a backup,
// and a tally that goes on past failures.
type operation struct {
	*session
	// verb says what the command did to each object.
	verb        string
	yes, dryRun bool
	answers     *bufio.Reader

	mu      sync.Mutex
	outcome outcome
	// shelf has the content of the objects to save.
	shelf objects.Shelf
}

// outcome is the JSON and YAML output of an operation.
type outcome struct {
	Cluster string   `json:"cluster"`
	Plan    []string `json:"plan"`
	Applied bool     `json:"applied"`
	Backups []string `json:"backups,omitempty"`
	Done    []string `json:"done,omitempty"`
	// Released are the objects that were changed as planned, and are still there.
	Released []objectError `json:"released,omitempty"`
	Skipped  []objectError `json:"skipped,omitempty"`
	Failed   []objectError `json:"failed,omitempty"`
	// Notes are about objects that are done.
	Notes []objectError `json:"notes,omitempty"`
	// Owned is what the removed objects own, and Unobserved the kinds that could not be searched for it.
	Owned      []string      `json:"owned,omitempty"`
	Unobserved []cluster.Gap `json:"unobserved,omitempty"`
}

// objectError says what went wrong with one object, or what is worth knowing about it.
type objectError struct {
	Object string `json:"object"`
	Reason string `json:"reason"`
}

// skip is the error of a step that rightly did nothing.
type skip string

func (s skip) Error() string { return string(s) }

// released is the error of a step that did its part, and says why the object is still there.
type released string

func (r released) Error() string { return string(r) }

// errStop ends an operation that was not confirmed, or that has nothing to do.
var errStop = errors.New("stopped before any change")

// asOperation makes cmd run an operation. What it did to the objects is then reported with the verb.
func (s *session) asOperation(cmd *cobra.Command, verb string, run func(context.Context, *operation, []string) error) *cobra.Command {
	op := &operation{session: s, verb: verb, outcome: outcome{Plan: []string{}}}
	cmd.Flags().BoolVarP(&op.yes, "yes", "y", false, "Do not ask")
	cmd.Flags().BoolVar(&op.dryRun, "dry-run", false, "Show the plan and change nothing")
	cmd.RunE = s.run(func(ctx context.Context, args []string) error {
		op.outcome.Cluster = op.title
		op.answers = bufio.NewReader(s.streams.In)
		err := run(ctx, op, args)
		if errors.Is(err, errListed) {
			return nil
		}
		if errors.Is(err, errStop) {
			err = nil
		}
		if err == nil && len(op.outcome.Failed) > 0 {
			err = exitProblem
		}
		return errors.Join(s.emit(&op.outcome, op.showOutcome), err)
	})
	return cmd
}

// plan adds a step to the plan, and shows it.
func (op *operation) plan(format string, args ...any) {
	if len(op.outcome.Plan) == 0 {
		op.say("Plan, for %s:", op.title)
	}
	op.outcome.Plan = append(op.outcome.Plan, fmt.Sprintf(format, args...))
	op.wrap("", fmt.Sprintf("  %d. ", len(op.outcome.Plan)), "     ", fmt.Sprintf(format, args...))
}

// stop ends an operation that has nothing to do.
func (op *operation) stop(format string, args ...any) error {
	op.say(format, args...)
	return errStop
}

// confirm returns nil if the plan is to be carried out.
func (op *operation) confirm(ctx context.Context) error {
	if op.dryRun {
		return op.stop("This was a dry run; nothing was changed.")
	}
	if !op.yes {
		_, _ = fmt.Fprint(op.out, "Go ahead? [y/N] ")
		typed := make(chan string, 1)
		go func() {
			line, _ := op.answers.ReadString('\n')
			typed <- line
		}()
		select {
		case <-ctx.Done():
			op.blank()
			return ctx.Err()
		case line := <-typed:
			if !op.terminal || line == "" {
				op.blank()
			}
			if answer := strings.ToLower(strings.TrimSpace(line)); answer != "y" && answer != "yes" {
				op.say("Nothing was changed. To go ahead without the question, add --yes.")
				return exitProblem
			}
		}
	}
	op.outcome.Applied = true
	return nil
}

// backUp writes a new file of some objects, and of the given CRDs before them.
func (op *operation) backUp(ctx context.Context, label string, all []*objects.Shelved, crds ...*model.CRD) error {
	if len(all) == 0 {
		return nil
	}
	file, err := backup.Create(label)
	if err == nil {
		for _, crd := range crds {
			definitions, readErr := backup.Definitions(ctx, op.clients, crd.Name)
			err = cmp.Or(err, readErr, file.Add(definitions...))
		}
		for _, object := range all {
			err = cmp.Or(err, file.Add(object.Open()))
		}
		err = file.Close(err)
	}
	if err != nil {
		return fmt.Errorf("the backup could not be written, so nothing was removed: %w", err)
	}
	op.outcome.Backups = append(op.outcome.Backups, file.Name())
	op.say("Saved %s in %s", text.Count(len(all), "object"), file.Name())
	return nil
}

// record notes how one step went.
func (op *operation) record(object string, err error) {
	op.mu.Lock()
	defer op.mu.Unlock()
	var skipped skip
	switch {
	case err == nil:
		op.outcome.Done = append(op.outcome.Done, object)
	case errors.As(err, new(released)):
		op.outcome.Released = append(op.outcome.Released, objectError{Object: object, Reason: err.Error()})
	case errors.As(err, &skipped):
		op.outcome.Skipped = append(op.outcome.Skipped, objectError{Object: object, Reason: err.Error()})
	case !errors.Is(err, context.Canceled):
		op.outcome.Failed = append(op.outcome.Failed, objectError{Object: object, Reason: err.Error()})
	}
}

// settle counts as done those of some released objects that have since been seen to be gone.
func (op *operation) settle(gone sets.Set[string]) {
	op.outcome.Released = slices.DeleteFunc(op.outcome.Released, func(item objectError) bool {
		if gone.Has(item.Object) {
			op.outcome.Done = append(op.outcome.Done, item.Object)
		}
		return gone.Has(item.Object)
	})
}

func (op *operation) note(object, remark string) {
	op.mu.Lock()
	defer op.mu.Unlock()
	op.outcome.Notes = append(op.outcome.Notes, objectError{Object: object, Reason: remark})
}

func (op *operation) showOutcome() {
	const shown = 10
	list := func(colour, mark string, all []objectError) {
		for _, item := range all[:min(len(all), shown)] {
			op.wrap(colour, mark, "  ", item.Object+": "+item.Reason)
		}
		if len(all) > shown {
			op.wrap(colour, mark, "  ", fmt.Sprintf("and %d more; -o json lists all", len(all)-shown))
		}
	}
	list(yellow, "! ", op.outcome.Notes)
	list(yellow, "~ ", op.outcome.Released)
	list(yellow, "- ", op.outcome.Skipped)
	list(red, "✗ ", op.outcome.Failed)
	done := fmt.Sprintf("%s %d", op.verb, len(op.outcome.Done))
	if len(op.outcome.Released) > 0 {
		done += fmt.Sprintf(", changed %d that stay", len(op.outcome.Released))
	}
	if op.outcome.Applied {
		op.say("%s, skipped %d, failed %d.", done, len(op.outcome.Skipped), len(op.outcome.Failed))
	}
}
