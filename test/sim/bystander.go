package sim

import (
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/test/sim/recording"
)

// bystander never removes an operator, so no hold may bind this user.
const bystander = "bob"

// unjudgedKeys are those of the objects whose deletion by a person lifeguard never refuses outside a hold.
var unjudgedKeys = []string{"account", "cluster role", "config", "service", "deployment"}

// probeDuring runs a removal. Meanwhile and afterwards the bystander tries dry-run deletes of the operator's parts,
// and afterwards a person who removed tries kubectl delete --now.
func (o *operator) probeDuring(removal func()) {
	d := o.dice.fork()
	o.world.actors.Go(func() {
		time.Sleep(d.upTo(2 * time.Second))
		o.probe(d, bystanderDeletes, bystander)
	})
	removal()
	afterwards := o.dice.fork()
	o.world.actors.Go(func() {
		o.probe(afterwards, bystanderDeletes, bystander)
		if !o.tool.isController() {
			o.probe(afterwards, deleteNow, o.user)
		}
	})
}

// probe tries the webhook configuration, which only the policy can keep, and one other part.
func (o *operator) probe(d dice, command, user string) {
	a := &attempt{operator: o, command: command, user: user, start: time.Now()}
	var writes []recording.Write
	for _, key := range []string{"webhook", pick(d, unjudgedKeys...)} {
		write := deletionOf(o.ref(key))
		if command == deleteNow {
			write.GracePeriod = "1"
		}
		writes = append(writes, write)
	}
	a.sendTogether(d, writes, false)
	a.end = time.Now()
	o.probing.Lock()
	defer o.probing.Unlock()
	o.probes = append(o.probes, a)
}

// deletionOf is the write that kubectl delete sends.
func deletionOf(r ref) recording.Write {
	return recording.Write{Verb: "delete", Resource: r.resource, Namespace: r.namespace, Name: r.name, Propagation: "Background"}
}
