package pipeline

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/impact"
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/verdict"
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

// DeleteAll judges the deletion of some objects one after another, as by kubectl delete -f.
func (j *Judge) DeleteAll(ctx context.Context, refs []model.ObjectRef) ([]Step, error) {
	lineage, err := j.lineage()
	if err != nil {
		return nil, err
	}
	// The server remembers an operator of which the file has deleted a part.
	j.Recent = lineage.Operated()
	var steps []Step
	before := earlier{gone: sets.New[model.ObjectRef](), finalized: sets.New[model.ObjectRef]()}
	held := sets.New[model.ObjectRef]()
	operatorGone := false
	for _, ref := range refs {
		listed := model.Listed(ref).UnsortedList()
		if held.HasAny(listed...) {
			continue
		}
		if node, found := lineage.Find(ref); found && lineage.Has(node.ObjectRef) && node.GroupKind != model.ServiceKind {
			v := j.after(before).Delete(ctx, Deletion{Node: node})
			if v.Refused() {
				steps = append(steps, Step{Verdict: v, Lost: hold(Parts(ctx, j.reader, lineage.Cluster, v), held, before.gone)})
				continue
			}
			steps = append(steps, Step{Verdict: v})
			operatorGone = operatorGone || len(v.Workloads) > 0
		}
		before.gone.Insert(listed...)
		if !operatorGone {
			before.finalized.Insert(listed...)
		}
	}
	return steps, nil
}

// hold notes the parts that a refusal keeps, and returns those for which it comes too late.
func hold(parts []model.Node, held, gone sets.Set[model.ObjectRef]) (lost []model.Node) {
	for _, part := range parts {
		if gone.Has(part.ObjectRef) && !held.Has(part.ObjectRef) {
			lost = append(lost, part)
		}
		held.Insert(part.ObjectRef)
	}
	return lost
}

// after returns a Judge for the cluster as it is once some objects are gone.
func (j *Judge) after(before earlier) *Judge {
	later := *j
	later.earlier = before
	later.lineage = sync.OnceValues(func() (*impact.Lineage, error) { return j.trace(before.gone) })
	return &later
}
