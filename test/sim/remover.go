package sim

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/memcluster"
	"github.com/crd-lifeguard/crd-lifeguard/test/sim/recording"
)

// recordings are those of each tool.
var recordings = sync.OnceValues(func() (map[tool]recording.Tool, error) {
	all := map[tool]recording.Tool{}
	for _, t := range []tool{helm3, helm4, kubectl, argoCD, flux} {
		var err error
		if all[t], err = recording.Load(string(t)); err != nil {
			return nil, err
		}
	}
	return all, nil
})

// plan is an attempt to make, with what goes wrong on the remover's side. Steps count from 1, so 0 means never.
type plan struct {
	command string
	// user is the operator's own if it is empty.
	user string
	// dropped are the keys of the objects that an upgrade drops, or that a file lacks.
	dropped []string
	// vetoStep is refused by another webhook, and the remover is killed after lastStep.
	vetoStep, lastStep int
	// beforeStep runs before each step, and can stall the remover.
	beforeStep func(step int)
	// retryFor is how long the remover repeats a step that fails, before it goes on.
	retryFor time.Duration
	cause    *attempt
}

// runOf returns the steps of a command, when writes of a class fail. It is empty if that was not recorded.
func (o *operator) runOf(command string, failing recording.Class) recording.Run {
	switch command {
	case deleteCRD:
		return recording.Run{{deletionOf(o.ref("crd"))}}
	case deleteInstaller:
		return recording.Run{{deletionOf(o.installer())}}
	}
	all, err := recordings()
	harness.Check(o.world.t, err)
	return all[o.tool][recording.Title(command, failing)]
}

func (o *operator) newAttempt(p plan) *attempt {
	a := &attempt{
		operator: o, command: p.command, user: cmp.Or(p.user, o.user), start: time.Now(), cause: p.cause,
		overrides: o.overrides(), wasRunning: o.isRunning(), isAccepted: o.acceptsHarm(p.command), dropsCRD: slices.Contains(p.dropped, "crd"),
	}
	o.attempts = append(o.attempts, a)
	o.note("%s starts: %s, by %s", o.tool, a.command, a.user)
	return a
}

// attempt replays a recording. When a write fails, it goes on in the recording in which such writes were refused.
func (o *operator) attempt(p plan) *attempt {
	a := o.newAttempt(p)
	fit := o.fitter(p)
	allowed := o.runOf(p.command, recording.Nothing)
	for run, i := allowed, 0; i < len(run) && !a.wasCutOff; i++ {
		if p.beforeStep != nil {
			p.beforeStep(i + 1)
		}
		var writes []recording.Write
		for _, write := range run[i] {
			writes = append(writes, fit(write.For(o.name))...)
		}
		if failure := a.sendUntil(time.Now().Add(p.retryFor), writes, p.vetoStep == i+1); failure != nil {
			if other := o.runOf(p.command, failure.Class()); other.String() != allowed.String() {
				run = other
			}
		}
		if p.lastStep == i+1 {
			a.wasCutOff = true
			o.note("%s is killed", o.tool)
		}
	}
	a.end = time.Now()
	return a
}

// fitter returns what turns a recorded write into those that this attempt sends.
func (o *operator) fitter(p plan) func(recording.Write) []recording.Write {
	if o.tool.isHelm() && p.command != deleteCRD {
		return o.newHelmRun(p.command, p.dropped).fit
	}
	return func(write recording.Write) []recording.Write {
		if slices.ContainsFunc(p.dropped, func(key string) bool { return o.ref(key) == targetOf(write) }) {
			return nil
		}
		return []recording.Write{write}
	}
}

// sendUntil sends a step, and again with growing pauses while it fails. It returns a write that failed the last time.
func (a *attempt) sendUntil(giveUp time.Time, writes []recording.Write, isVetoed bool) *sent {
	for pause := 500 * time.Millisecond; ; pause = pause * 3 / 2 {
		step := a.sendTogether(a.operator.dice, writes, isVetoed)
		i := slices.IndexFunc(step, (*sent).hasFailed)
		if i < 0 {
			return nil
		}
		if !time.Now().Before(giveUp) {
			return step[i]
		}
		time.Sleep(min(pause, time.Until(giveUp)))
	}
}

// sendTogether sends writes at the same time, each to any API server.
func (a *attempt) sendTogether(d dice, writes []recording.Write, isVetoed bool) []*sent {
	var groups []string
	if isVetoed {
		groups = []string{vetoGroup}
	}
	step := make([]*sent, len(writes))
	var sending sync.WaitGroup
	for i, write := range writes {
		s := &sent{Write: write, at: time.Now()}
		step[i] = s
		client := targetOf(write).in(a.operator.world.client(d, a.user, groups...))
		sending.Go(func() {
			// The network fills in the response, which says more than the client's error.
			_ = a.send(context.WithValue(context.Background(), responseKey{}, &s.Response), client, write)
			s.answered = time.Now()
			a.operator.world.trace.noteAnswer(a, s)
		})
	}
	sending.Wait()
	a.sent = append(a.sent, step...)
	return step
}

func (a *attempt) send(ctx context.Context, client dynamic.ResourceInterface, write recording.Write) (err error) {
	switch write.Verb {
	case "delete":
		err = client.Delete(ctx, write.Name, a.deleteOptions(write))
	case "create":
		_, err = client.Create(ctx, a.bodyOf(write), metav1.CreateOptions{})
	case "update":
		_, err = client.Update(ctx, a.bodyOf(write), metav1.UpdateOptions{})
	case "apply":
		_, err = client.Apply(ctx, write.Name, a.bodyOf(write), metav1.ApplyOptions{FieldManager: "helm"})
	default:
		_, err = client.Patch(ctx, write.Name, types.MergePatchType, []byte("{}"), metav1.PatchOptions{})
	}
	return err
}

func (a *attempt) deleteOptions(write recording.Write) metav1.DeleteOptions {
	var options metav1.DeleteOptions
	if write.Propagation != "" {
		options.PropagationPolicy = new(metav1.DeletionPropagation(write.Propagation))
	}
	if seconds, err := strconv.ParseInt(write.GracePeriod, 10, 64); err == nil {
		options.GracePeriodSeconds = &seconds
	}
	if a.command == bystanderDeletes || a.command == deleteNow {
		options.DryRun = []string{metav1.DryRunAll}
	}
	return options
}

func (a *attempt) bodyOf(write recording.Write) *unstructured.Unstructured {
	o := a.operator
	if write.IsRecord() {
		return o.encodeRecord(revisionOf(write), write.Status, a)
	}
	for _, object := range o.objects {
		if refOf(object) == targetOf(write) {
			return object
		}
	}
	hook, err := memcluster.Parse(recording.Hook(o.name))
	if err != nil || write.Name != recording.HookName {
		panic(fmt.Sprintf("the recorded operator has no object for %s: %v", write, err))
	}
	return hook[0]
}
