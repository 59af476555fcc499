package pipeline

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/impact"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/removal"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/verdict"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// earlier is what kubectl delete -f has sent before a request.
type earlier struct {
	// gone comes from model.Listed. finalized is the part of it that went while every operator still ran.
	gone, finalized sets.Set[model.ObjectRef]
}

func (e earlier) hasRemoved(crd *model.CRD, object model.Object) bool {
	ref := model.ObjectRef{GroupKind: crd.GroupKind(), Namespace: object.Namespace, Name: object.Name}
	return e.finalized.Has(ref) || e.gone.Has(ref) && len(object.Finalizers) == 0
}

// Step is one of the deletes of a file that lifeguard has something to say about.
type Step struct {
	*verdict.Verdict
	// Lost are the parts of a refused operator that the file lists earlier, and that are deleted all the same.
	Lost []model.Node
}

// Outcome says what becomes of the operator of a refused step.
func (s Step) Outcome() []text.Advice {
	if !s.Refused() {
		return nil
	}
	if len(s.Lost) == 0 {
		return []text.Advice{{Text: "The operator's parts that come later in the file would stay too."}}
	}
	var titles []string
	for _, part := range s.Lost {
		titles = append(titles, part.Title())
	}
	return []text.Advice{{Text: "These parts of the operator come earlier in the file, and would be deleted all the same: " + text.Few(titles)}}
}

// fileUser stands for whoever runs kubectl.
const fileUser = "a person"

// fileRun is kubectl delete -f at work, with the holds that the server would have placed so far.
type fileRun struct {
	judge   *Judge
	lineage *impact.Lineage
	entries removal.Entries
	earlier
	operatorGone bool
	// reported are the parts that some step has named as lost.
	reported sets.Set[model.ObjectRef]
	steps    []Step
}

// DeleteAll judges the deletion of some objects one after another, as by kubectl delete -f.
func (j *Judge) DeleteAll(ctx context.Context, refs []model.ObjectRef) ([]Step, error) {
	listed, err := j.shape.Lineage(ctx)
	if err != nil {
		return nil, err
	}
	// The server remembers an operator of which the file has deleted a part.
	lineage := *listed
	lineage.Recent = lineage.Operated()
	run := &fileRun{
		judge: j.on(func() (*impact.Lineage, error) { return &lineage, nil }), lineage: &lineage,
		entries:  removal.Entries{}.At(time.Time{}),
		earlier:  earlier{gone: sets.New[model.ObjectRef](), finalized: sets.New[model.ObjectRef]()},
		reported: sets.New[model.ObjectRef](),
	}
	for _, ref := range refs {
		run.delete(ctx, ref)
	}
	return run.steps, nil
}

func (f *fileRun) delete(ctx context.Context, ref model.ObjectRef) {
	listed := model.Listed(ref).UnsortedList()
	if slices.ContainsFunc(listed, f.isHeld) {
		return
	}
	if node, found := f.lineage.Find(ref); found && f.lineage.Has(node.ObjectRef) && node.GroupKind != model.ServiceKind {
		if f.judgeStep(ctx, node) == removal.Refuse {
			return
		}
	}
	f.gone.Insert(listed...)
	if !f.operatorGone {
		f.finalized.Insert(listed...)
	}
}

func requestFor(node model.Node) removal.Request {
	return removal.Request{Operation: removal.Delete, User: fileUser, Object: node, StatesPropagation: true, AsPart: node.IsWorkload()}
}

// isHeld takes the cause of a hold for one that would still be refused. Only an object's own override gets it past that.
func (f *fileRun) isHeld(ref model.ObjectRef) bool {
	live, _ := f.lineage.Find(ref)
	standing := removal.Before(f.entries, requestFor(model.Node{ObjectRef: ref}))
	return standing.Held || len(standing.Covering) > 0 && model.AcceptedBy(live.AllowDelete) == 0
}

// judgeStep takes a deletion along the server's path.
func (f *fileRun) judgeStep(ctx context.Context, node model.Node) removal.Answer {
	judge := f.judge.on(kube.Once(func() (*impact.Lineage, error) { return f.lineage.After(f.gone), nil }))
	judge.earlier = f.earlier
	request := requestFor(node)
	judgement := removal.Judgement{Verdict: judge.Delete(ctx, Deletion{Node: node}), Kinds: f.lineage.Kinds}
	step := Step{Verdict: judgement.Verdict}
	if step.Refused() {
		judgement.Parts = f.judge.Parts(ctx, step.Removal, step.Endangered())
	} else {
		f.operatorGone = f.operatorGone || len(step.Workloads) > 0
	}
	for _, part := range judgement.Parts {
		if f.gone.Has(part.ObjectRef) && !f.reported.Has(part.ObjectRef) {
			f.reported.Insert(part.ObjectRef)
			step.Lost = append(step.Lost, part)
		}
	}
	f.steps = append(f.steps, step)
	answer, change := removal.After(request, removal.Before(f.entries, request), judgement)
	// Where a hold has no room, the server too goes on without it.
	_ = change.Apply(f.entries)
	return answer
}

// on returns a Judge like this one, for another lineage.
func (j *Judge) on(lineage func() (*impact.Lineage, error)) *Judge {
	other := *j
	other.shape = supposedShape{Shape: j.shape, lineage: lineage}
	return &other
}

// supposedShape is the cluster as it would be after some requests.
type supposedShape struct {
	Shape
	lineage func() (*impact.Lineage, error)
}

func (s supposedShape) Lineage(context.Context) (*impact.Lineage, error) { return s.lineage() }
