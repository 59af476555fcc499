package recording

import (
	"flag"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

var update = flag.Bool("update", false, "record the writes of the real tools again, in test/sim/testdata")

// A Recorder holds back the answers to a tool's writes, and takes all that arrive meanwhile for one step.
const (
	// quiet ends a step that has as many writes as the recording says. One more would have come by then.
	quiet = 30 * time.Millisecond
	// unknownStep ends a step under -update, when its size is not known.
	unknownStep = time.Second
	// missingWrite ends a step that lacks a write. It only bounds a failure.
	missingWrite = 30 * time.Second
)

// Recorder sees one run of a tool on its way through a proxy.
type Recorder struct {
	// OnlyDeletes ignores all other writes, and everything from the first delete that is sent a second time.
	OnlyDeletes bool

	t                     *testing.T
	tool, title, operator string
	refused               Class
	want                  Run

	mu       sync.Mutex
	got      Run
	retrying bool
	// answer is closed to end the current step. It is nil between steps.
	answer chan struct{}
	timer  *time.Timer
}

// NewRecorder prepares for a command on an operator, whose name has no dot or dash. Every write of one class is refused.
func NewRecorder(t *testing.T, tool, command string, refused Class, operator string) *Recorder {
	t.Helper()
	r := &Recorder{t: t, tool: tool, title: Title(command, refused), operator: operator, refused: refused}
	if !*update {
		recorded, err := Load(tool)
		harness.Check(t, err)
		r.want = recorded[r.title]
	}
	return r
}

// Fault is to be injected into the tool's proxy.
func (r *Recorder) Fault(w http.ResponseWriter, request *http.Request, forward http.Handler) {
	if request.Method == http.MethodGet || r.OnlyDeletes && request.Method != http.MethodDelete {
		forward.ServeHTTP(w, request)
		return
	}
	write, err := readWrite(request)
	if err != nil {
		r.t.Error(err)
	}
	write, concernsOperator := write.anonymous(r.operator)
	if concernsOperator {
		<-r.arrive(write)
		if write.Class() == r.refused {
			harness.Status(http.StatusForbidden)(w, request, forward)
			return
		}
	}
	forward.ServeHTTP(w, request)
}

// arrive adds a write to the current step, and returns a channel that is closed when the step ends.
func (r *Recorder) arrive(write Write) <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.retrying = r.retrying || r.OnlyDeletes && slices.Contains(slices.Concat(r.got...), write)
	if r.retrying {
		now := make(chan struct{})
		close(now)
		return now
	}
	if r.answer == nil {
		r.got = append(r.got, nil)
		r.answer = make(chan struct{})
	} else {
		r.timer.Stop()
	}
	current, answer := len(r.got)-1, r.answer
	r.got[current] = append(r.got[current], write)
	wait := quiet
	if *update {
		wait = unknownStep
	} else if current < len(r.want) && len(r.got[current]) < len(r.want[current]) {
		wait = missingWrite
	}
	r.timer = time.AfterFunc(wait, func() { r.endStep(answer) })
	return answer
}

func (r *Recorder) endStep(answer chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.answer == answer {
		r.answer = nil
		close(answer)
	}
}

// Retrying reports whether the tool has sent a delete for the second time.
func (r *Recorder) Retrying() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.retrying
}

// saving keeps parallel tests from writing one file at once.
var saving sync.Mutex

// Check requires that the tool has sent what is recorded. Under -update it records that instead.
func (r *Recorder) Check() {
	r.t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, step := range r.got {
		slices.SortFunc(step, func(a, b Write) int { return strings.Compare(a.String(), b.String()) })
	}
	if len(r.got) == 0 {
		r.t.Fatalf("%s sent no write in %q", r.tool, r.title)
	}
	if !*update {
		if diff := cmp.Diff(r.want.String(), r.got.String()); diff != "" {
			r.t.Fatalf("%s no longer sends what %s has under [%s] (-recorded +sent):\n%s", r.tool, fileOf(r.tool), r.title, diff)
		}
		return
	}
	saving.Lock()
	defer saving.Unlock()
	recorded, err := Load(r.tool)
	harness.Check(r.t, err)
	recorded[r.title] = r.got
	harness.Check(r.t, recorded.save(r.tool))
}
