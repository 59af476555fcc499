package sim

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
	"github.com/crd-lifeguard/crd-lifeguard/test/memcluster"
	"github.com/crd-lifeguard/crd-lifeguard/test/standin"
)

func (o *operator) widgetResource() string { return o.ref("crd").name }

// addWidget creates one, unless its CRD is gone or going.
func (o *operator) addWidget() {
	o.widgets++
	parsed, err := memcluster.Parse(standin.Operator{Name: o.name}.Widget(fmt.Sprintf("w%d", o.widgets)))
	harness.Check(o.world.t, err)
	widget := refOf(parsed[0])
	if _, err := widget.in(o.world.client(o.dice, editor)).Create(context.Background(), parsed[0], metav1.CreateOptions{}); err == nil {
		o.note("%s is created", widget)
	}
}

// deleteWidgets deletes all. The operator finalizes them after a while, if it still runs then.
func (o *operator) deleteWidgets(finalizing time.Duration) {
	for _, object := range o.world.cluster.List(o.widgetResource()) {
		widget, d := refOf(object), o.dice.fork()
		if widget.in(o.world.client(d, editor)).Delete(context.Background(), widget.name, metav1.DeleteOptions{}) != nil {
			continue
		}
		o.note("%s is being deleted", widget)
		o.world.actors.Go(func() {
			time.Sleep(finalizing)
			if o.isRunning() {
				o.patch(d, widget, `{"metadata":{"finalizers":null}}`)
				o.note("%s is finalized", widget)
			}
		})
	}
}

// override is a value of the annotation that lets an operator go.
type override string

const (
	noOverride  override = ""
	keepObjects override = "true"
	erase       override = "erase"
)

// setOverride annotates some objects. noOverride removes the annotation.
func (o *operator) setOverride(value override, carriers ...ref) {
	encoded := "null"
	if value != noOverride {
		encoded = fmt.Sprintf("%q", value)
	}
	for _, carrier := range carriers {
		if current := o.get(carrier); current != nil && overrideOf(current) != value {
			o.patch(o.dice, carrier, fmt.Sprintf(`{"metadata":{"annotations":{%q:%s}}}`, names.AllowDelete, encoded))
			o.note("the override on %s is now %q", carrier, value)
		}
	}
}

func overrideOf(object metav1.Object) override {
	return override(object.GetAnnotations()[names.AllowDelete])
}

// allCarriers returns every object of the operator on which the simulation may set an override.
func (o *operator) allCarriers() []ref {
	carriers := []ref{o.ref("namespace"), o.ref("crd"), o.ref("deployment")}
	for revision := range o.charts {
		carriers = append(carriers, o.record(revision+1))
	}
	if o.tool.isController() {
		carriers = append(carriers, o.installer())
	}
	return carriers
}

// overrides returns those that are set now.
func (o *operator) overrides() map[ref]override {
	set := map[ref]override{}
	for _, carrier := range o.allCarriers() {
		if object := o.get(carrier); object != nil && overrideOf(object) != noOverride {
			set[carrier] = overrideOf(object)
		}
	}
	return set
}
