// Package orphan observes whether a CRD's operator is gone, and decides what follows.
package orphan

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/crds"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/observe"
	"github.com/crd-lifeguard/crd-lifeguard/internal/rights"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// Service reads the owner's conversion Service live. Behind a URL there is none to look at.
func Service(ctx context.Context, clients *kube.Clients, crd *crds.CRD) observe.Fact {
	name, found := crd.Service()
	if !found {
		return observe.Fact{State: observe.Unobserved, Reason: "conversions go to no Service"}
	}
	_, err := clients.CoreV1().Services(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
	return observe.Get(err)
}

// Objects reads live whether a CRD has any object.
func Objects(ctx context.Context, clients *kube.Clients, crd *crds.CRD) observe.Fact {
	if !crd.Established {
		return observe.Fact{State: observe.Absent}
	}
	list, err := clients.Metadata.Resource(crd.Readable()).List(ctx, metav1.ListOptions{Limit: 1})
	switch {
	case observe.IsConversionFailure(err):
		return observe.Fact{State: observe.Present}
	case err != nil:
		return observe.Failed(err)
	case len(list.Items) == 0 && list.Continue == "":
		return observe.Fact{State: observe.Absent}
	}
	return observe.Fact{State: observe.Present}
}

// Operator reads live whether a workload runs the CRD's operator.
func Operator(ctx context.Context, clients *kube.Clients, crd *crds.CRD) observe.Fact {
	graph, err := rights.ReadGraph(ctx, clients)
	if err != nil {
		return observe.Failed(err)
	}
	return graph.FindOperator(ctx, clients, crd)
}

// Finalizing reads live whether anything may still see to the finalizers of a CRD's objects. RBAC
// does not reveal an operator with only wildcard rights or outside the cluster, so a conversion
// Service of the same API group counts too, if alive finds it present. A present fact names what
// was found.
func Finalizing(ctx context.Context, clients *kube.Clients, graph rights.Graph, crd *crds.CRD, all []*crds.CRD, alive func(*crds.CRD) observe.Fact) observe.Fact {
	if operator := graph.FindOperator(ctx, clients, crd); operator.State != observe.Absent {
		return operator
	}
	for _, sibling := range all {
		name, found := sibling.Service()
		if !found || sibling.Group != crd.Group || sibling.AdoptionRequested() {
			continue
		}
		if service := alive(sibling); service.State == observe.Present {
			return observe.Fact{State: observe.Present, Reason: fmt.Sprintf("Service %s", name)}
		} else if service.State == observe.Unobserved {
			return service
		}
	}
	return observe.Fact{State: observe.Absent}
}

// ServeStoredCommand serves a version in which objects may be stored, and that is not served. It is ""
// if there is none.
func ServeStoredCommand(crd *crds.CRD) string {
	for i, version := range crd.Listed {
		if slices.Contains(crd.Stored, version) && !slices.Contains(crd.Served, version) {
			patch := fmt.Sprintf(`[{"op":"replace","path":"/spec/versions/%d/served","value":true}]`, i)
			return text.Command("kubectl", "patch", "crd/"+crd.Name, "--type=json", "-p", patch)
		}
	}
	return ""
}
