package e2e

import (
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

// eraseCRD deletes a CRD with the override, and does not wait for it to go.
func eraseCRD(c *harness.Cluster, name string) {
	c.Helper()
	c.Kubectl("annotate", "--overwrite", "crd", name, "crd-lifeguard.io/allow-delete=erase").OK()
	c.Kubectl("delete", "crd", name, "--wait=false").OK()
}

func TestTheGarbageCollectorCannotEraseObjectsWithTheirCRD(t *testing.T) {
	c, _ := shared(t)
	s := newSituation(c, unique("collected"))
	// Lifeguard does not know this kind as an owner.
	c.Kubectl("create", "priorityclass", s.name).OK()
	create(c, withMetadata(s.crd(), childOf(c, s.name, "priorityclass/"+s.name)), s.widget("w", ""))
	c.Kubectl("delete", "priorityclass", s.name).OK()
	c.AwaitEvent("widgets."+s.group, "Refused", "Widget objects still depend on it")
	// It tries again by itself.
	c.Kubectl("delete", "widgets."+s.group, "w", "-n", s.name).OK()
	c.AwaitGone("crd", "widgets."+s.group)
}

func TestAnErasedNamespaceComesBackWithoutItsOverride(t *testing.T) {
	c, _ := shared(t)
	o := newOperator(c, "erased")
	applyOperator(o, o.Bundle())
	create(c, widget(o.Group(), o.Name, "at-home", ""), claim(o.Name, "data", ""))
	c.Kubectl("annotate", "namespace", o.Name, "crd-lifeguard.io/allow-delete=erase").OK()
	c.Kubectl("delete", "namespace", o.Name).Fails("And with them 1 PersistentVolumeClaim ("+o.Name+"/data)",
		"kubectl lifeguard backup namespace/"+o.Name, "allow-delete=erase-unsaved")
	c.Kubectl("delete", "pvc/data", "-n", o.Name).OK()
	deletion := c.Kubectl("delete", "namespace", o.Name).OK("Saved 2 objects")
	undo(c, deletion).OK("Created 2")
	c.Kubectl("get", "namespace/"+o.Name, o.CRD()+"/at-home", "-n", o.Name, "-o", "yaml").OK("9007199254740993").Omits("allow-delete")
}

func TestACRDIsRefusedAndItsErasureIsUndone(t *testing.T) {
	c, _ := shared(t)
	s := newSituation(c, unique("plain"))
	crd := "widgets." + s.group
	create(c, s.crd(), s.widget("w", ""))
	c.Kubectl("patch", crd, "w", "-n", s.name, "--subresource=status", "--type=merge", "-p", `{"status":{"done":true}}`).OK()
	refusal := c.Kubectl("delete", "crd", crd).Fails("1 Widget object would be erased: " + s.name + "/w")
	c.AwaitEvent(crd, "Refused", "Widget objects still depend on it")

	c.Kubectl(printed(t, refusal, "kubectl annotate")...).OK()
	undo(c, c.Kubectl("delete", "crd", crd)).OK("Created 2")
	wantEqual(t, "9007199254740993 true", s.get("{.spec.size} {.status.done}", crd+"/w"))
}
