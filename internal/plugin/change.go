package plugin

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/objects"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owned"
	"github.com/crd-lifeguard/crd-lifeguard/internal/snapshot"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// change is what every command that alters the cluster goes through: a plan, a question, a backup,
// and a tally that goes on past failures.
type change struct {
	*session
	// verb says what the command did to each object.
	verb        string
	yes, dryRun bool
	answers     *bufio.Reader

	mu      sync.Mutex
	outcome outcome
}

// outcome is the JSON and YAML output of a change.
type outcome struct {
	Plan    []string  `json:"plan"`
	Applied bool      `json:"applied"`
	Backups []string  `json:"backups,omitempty"`
	Done    []string  `json:"done,omitempty"`
	Skipped []setback `json:"skipped,omitempty"`
	Failed  []setback `json:"failed,omitempty"`
	// Notes are about objects that are done.
	Notes []setback `json:"notes,omitempty"`
	// Owned is what the removed objects own, and Unobserved the kinds that could not be searched for it.
	Owned      []string    `json:"owned,omitempty"`
	Unobserved []owned.Gap `json:"unobserved,omitempty"`
}

type setback struct {
	Object string `json:"object"`
	Reason string `json:"reason"`
}

// skip is the error of a step that rightly did nothing.
type skip string

func (s skip) Error() string { return string(s) }

// errStop ends a change that was not confirmed, or that has nothing to do.
var errStop = errors.New("stopped before any change")

// changing makes cmd run a change. What it did to the objects is then reported with the verb.
func (s *session) changing(cmd *cobra.Command, verb string, run func(context.Context, *change, []string) error) *cobra.Command {
	c := &change{session: s, verb: verb, outcome: outcome{Plan: []string{}}}
	cmd.Flags().BoolVarP(&c.yes, "yes", "y", false, "Do not ask")
	cmd.Flags().BoolVar(&c.dryRun, "dry-run", false, "Show the plan and change nothing")
	cmd.RunE = s.run(func(ctx context.Context, args []string) error {
		c.answers = bufio.NewReader(s.streams.In)
		err := run(ctx, c, args)
		if errors.Is(err, errListed) {
			return nil
		}
		if errors.Is(err, errStop) {
			err = nil
		}
		if err == nil && len(c.outcome.Failed) > 0 {
			err = exitProblem
		}
		return errors.Join(s.emit(&c.outcome, c.showOutcome), err)
	})
	return cmd
}

// plan adds a step to the plan, and shows it.
func (c *change) plan(format string, args ...any) {
	if len(c.outcome.Plan) == 0 {
		c.say("Plan:")
	}
	c.outcome.Plan = append(c.outcome.Plan, fmt.Sprintf(format, args...))
	c.wrap("", fmt.Sprintf("  %d. ", len(c.outcome.Plan)), "     ", fmt.Sprintf(format, args...))
}

// stop ends a change that has nothing to do.
func (c *change) stop(format string, args ...any) error {
	c.say(format, args...)
	return errStop
}

// confirm returns nil if the plan is to be carried out.
func (c *change) confirm(ctx context.Context) error {
	if c.dryRun {
		return c.stop("This was a dry run; nothing was changed.")
	}
	if !c.yes {
		_, _ = fmt.Fprint(c.out, "Go ahead? [y/N] ")
		typed := make(chan string, 1)
		go func() { line, _ := c.answers.ReadString('\n'); typed <- line }()
		select {
		case <-ctx.Done():
			c.blank()
			return ctx.Err()
		case line := <-typed:
			if !c.terminal || line == "" {
				c.blank()
			}
			if answer := strings.ToLower(strings.TrimSpace(line)); answer != "y" && answer != "yes" {
				c.say("Nothing was changed. To go ahead without the question, add --yes.")
				return exitProblem
			}
		}
	}
	c.outcome.Applied = true
	return nil
}

// backUp writes a new file in the working folder that only the user can read, and syncs it.
func (c *change) backUp(label string, all []*objects.Object) error {
	if len(all) == 0 {
		return nil
	}
	file, err := os.CreateTemp(".", fmt.Sprintf("lifeguard-%s-%s-*.yaml", label, time.Now().Format("20060102-150405")))
	if err == nil {
		buffered := bufio.NewWriter(file)
		if err = errors.Join(snapshot.Write(buffered, all), buffered.Flush(), file.Sync(), file.Close()); err != nil {
			_ = os.Remove(file.Name())
		}
	}
	if err != nil {
		return fmt.Errorf("the backup could not be written, so nothing was removed: %w", err)
	}
	c.outcome.Backups = append(c.outcome.Backups, file.Name())
	c.say("Saved %s in %s", text.Count(len(all), "object"), file.Name())
	return nil
}

// record notes how one step went.
func (c *change) record(object string, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var skipped skip
	switch {
	case err == nil:
		c.outcome.Done = append(c.outcome.Done, object)
	case errors.As(err, &skipped):
		c.outcome.Skipped = append(c.outcome.Skipped, setback{object, err.Error()})
	case !errors.Is(err, context.Canceled):
		c.outcome.Failed = append(c.outcome.Failed, setback{object, err.Error()})
	}
}

func (c *change) note(object, remark string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.outcome.Notes = append(c.outcome.Notes, setback{object, remark})
}

func (c *change) showOutcome() {
	const shown = 10
	list := func(colour, mark string, all []setback) {
		for _, item := range all[:min(len(all), shown)] {
			c.wrap(colour, mark, "  ", item.Object+": "+item.Reason)
		}
		if len(all) > shown {
			c.wrap(colour, mark, "  ", fmt.Sprintf("and %d more; -o json lists all", len(all)-shown))
		}
	}
	list(yellow, "! ", c.outcome.Notes)
	list(yellow, "- ", c.outcome.Skipped)
	list(red, "✗ ", c.outcome.Failed)
	if c.outcome.Applied {
		c.say("%s %d, skipped %d, failed %d.", c.verb, len(c.outcome.Done), len(c.outcome.Skipped), len(c.outcome.Failed))
	}
}

// inParallel runs count steps, a few at a time, and starts none once ctx has ended.
func inParallel(ctx context.Context, count int, step func(i int)) {
	var group errgroup.Group
	group.SetLimit(kube.Parallel)
	for i := 0; i < count && ctx.Err() == nil; i++ {
		group.Go(func() error { step(i); return nil })
	}
	_ = group.Wait() // Steps report for themselves.
}
