package sim

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/test/inprocess"
)

// trace is the story of a run, for whoever has to understand a failure.
type trace struct {
	start time.Time
	mu    sync.Mutex
	lines []line
}

type line struct {
	at time.Time
	// operator is empty for a line that concerns all.
	operator, text string
}

// currentTrace gets lifeguard's log, which is global. So runs must not overlap.
var currentTrace atomic.Pointer[trace]

func newTrace() *trace {
	t := &trace{start: time.Now()}
	currentTrace.Store(t)
	return t
}

func (t *trace) note(operator, format string, args ...any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lines = append(t.lines, line{at: time.Now(), operator: operator, text: fmt.Sprintf(format, args...)})
}

func (t *trace) noteAnswer(a *attempt, s *sent) {
	text := fmt.Sprintf("  %s: %s after %s", s, s.outcome(), s.answered.Sub(s.at).Round(time.Millisecond))
	if a.command == bystanderDeletes || a.command == deleteNow {
		if !s.isStopped() {
			return
		}
		text = fmt.Sprintf("  [%s]%s", a.command, text)
	}
	if s.outcome() != done && s.outcome() != missing {
		text += fmt.Sprintf(": %.300s", shortened(s.Err))
	} else if len(s.FailedCalls) > 0 {
		text += fmt.Sprintf(": %.260v", s.FailedCalls)
	}
	for _, warning := range s.Warnings {
		text += fmt.Sprintf("\n%17sWarning: %.140s", "", warning)
	}
	t.note(a.operator.name, "%s", text)
}

// preamble is what the API server puts before the name of the webhook or the policy that refuses, and after it.
var preamble = regexp.MustCompile(`admission webhook |.* is forbidden: Validating| denied the request|'crd-lifeguard' with binding .* denied request`)

func shortened(refusal error) string {
	return preamble.ReplaceAllString(strings.ReplaceAll(refusal.Error(), "\n", " "), "")
}

// logToTrace is a slog.Handler that passes lifeguard's warnings and errors on to the current trace.
type logToTrace struct{}

func (logToTrace) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelWarn }
func (h logToTrace) WithAttrs([]slog.Attr) slog.Handler             { return h }
func (h logToTrace) WithGroup(string) slog.Handler                  { return h }

func (logToTrace) Handle(_ context.Context, record slog.Record) error {
	text := record.Message
	record.Attrs(func(attribute slog.Attr) bool {
		text += " " + attribute.String()
		return true
	})
	currentTrace.Load().note("", "lifeguard logs: %.260s", text)
	return nil
}

// story returns the lines that concern an operator, up to a time, with the changes of lifeguard's holds and policy.
// withRequests adds all requests of the replicas.
func (w *world) story(operator string, until time.Time, withRequests bool) string {
	w.trace.mu.Lock()
	lines := slices.Concat(w.trace.lines, w.protocolLines())
	w.trace.mu.Unlock()
	if withRequests {
		lines = append(lines, w.requestLines()...)
	}
	slices.SortStableFunc(lines, func(a, b line) int { return a.at.Compare(b.at) })
	var story strings.Builder
	for _, l := range lines {
		if !l.at.After(until) && (operator == "" || cmp.Or(l.operator, operator) == operator) {
			fmt.Fprintf(&story, "%9.3f %-4s %s\n", l.at.Sub(w.trace.start).Seconds(), l.operator, l.text)
		}
	}
	return story.String()
}

func (w *world) protocolLines() []line {
	var lines []line
	for _, change := range w.cluster.Changes() {
		switch {
		case change.User != inprocess.User || change.New == nil:
		case change.New.GetName() == names.Holds:
			lines = append(lines, line{at: change.Time, text: fmt.Sprintf("lifeguard's entries are now %.260s", fmt.Sprint(entriesIn(change.New)))})
		case change.New.GetKind() == "ValidatingAdmissionPolicy":
			lines = append(lines, line{at: change.Time, text: fmt.Sprintf("lifeguard's policy now has %d validations", len(validationsIn(change.New)))})
		}
	}
	return lines
}

func (w *world) requestLines() []line {
	var lines []line
	for _, exchange := range w.cluster.Requests() {
		if exchange.User == inprocess.User && exchange.Resource.Resource != "leases" {
			took := exchange.Answered.Sub(exchange.Sent).Round(time.Millisecond)
			lines = append(lines, line{at: exchange.Sent, text: fmt.Sprintf("    %s: %s took %s: %.200v", exchange.Agent, exchange.Request, took, exchange.Err)})
		}
	}
	return lines
}

// entriesIn returns the keys of the ConfigMap in which lifeguard keeps its holds and passes.
func entriesIn(holds *unstructured.Unstructured) []string {
	text, _, _ := unstructured.NestedStringMap(holds.Object, "data")
	binary, _, _ := unstructured.NestedStringMap(holds.Object, "binaryData")
	return slices.Concat(slices.Sorted(maps.Keys(text)), slices.Sorted(maps.Keys(binary)))
}

func validationsIn(policy *unstructured.Unstructured) []any {
	validations, _, _ := unstructured.NestedSlice(policy.Object, "spec", "validations")
	return validations
}
