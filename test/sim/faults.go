package sim

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-lifeguard/crd-lifeguard/test/memcluster"
)

type faultKind string

const (
	slowAPI       faultKind = "a slow API server"
	lostWrites    faultKind = "lost writes"
	failedReads   faultKind = "failed reads"
	brokenWatches faultKind = "broken watches"
	lostCalls     faultKind = "lost webhook calls"
	crash         faultKind = "a crash"
)

// fault is something that goes wrong for some replicas, for a while.
type fault struct {
	kind     faultKind
	replicas []string
	// roundTrip is for a slowAPI.
	roundTrip time.Duration
	// only limits failedReads and brokenWatches to one resource, unless it is empty.
	only     string
	from, to time.Time
}

func (f fault) strikes(request memcluster.Request) bool {
	return slices.Contains(f.replicas, request.Agent) && (f.only == "" || f.only == request.Resource.Resource)
}

// faults are all that have struck so far.
type faults struct {
	mu  sync.Mutex
	all []fault
}

func (f *faults) matching(matches func(fault) bool) []fault {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(f.all), func(one fault) bool { return !matches(one) })
}

func (f *faults) activeOn(replica string) []fault {
	now := time.Now()
	return f.matching(func(one fault) bool { return now.Before(one.to) && slices.Contains(one.replicas, replica) })
}

// recovery is how long a fault's effects may last: a reflector backs off for up to a minute, and a Lease lasts 15 s.
const recovery = 90 * time.Second

// spared reports whether no fault struck during a span, or shortly before it.
func (f *faults) spared(from, to time.Time) bool {
	return len(f.matching(func(one fault) bool { return !one.from.After(to) && one.to.Add(recovery).After(from) })) == 0
}

// randomFault returns one, and how long it lasts.
func randomFault(d dice) (fault, time.Duration) {
	f := fault{
		kind:     pick(d, slowAPI, slowAPI, lostWrites, lostWrites, failedReads, failedReads, brokenWatches, brokenWatches, lostCalls, crash),
		replicas: pick(d, replicaNames[:1], replicaNames[1:], replicaNames),
	}
	switch f.kind {
	case slowAPI:
		// The longest is that of a webhook's time-out.
		f.roundTrip = d.between(500*time.Millisecond, pick(d, 2*time.Second, 5*time.Second, 15*time.Second))
	case failedReads:
		f.only = pick(d, "", "widgets", "widgets", "configmaps", "customresourcedefinitions")
	case brokenWatches:
		f.only = pick(d, "", "", "configmaps", "validatingadmissionpolicies", "deployments")
	case crash:
		f.replicas = f.replicas[:1]
	default:
	}
	return f, d.between(time.Second, pick(d, 5*time.Second, 40*time.Second))
}

// strike starts a fault.
func (w *world) strike(f fault, duration time.Duration) {
	f.from, f.to = time.Now(), time.Now().Add(duration)
	faults := &w.network.faults
	faults.mu.Lock()
	faults.all = append(faults.all, f)
	faults.mu.Unlock()
	what := string(f.kind)
	if f.kind == slowAPI {
		what += fmt.Sprintf(", %s away,", f.roundTrip.Round(time.Millisecond))
	}
	if f.only != "" {
		what += " of " + f.only
	}
	w.trace.note("", "FAULT: %s for %v, for %s", what, f.replicas, duration.Round(time.Millisecond))

	w.actors.Go(func() {
		switch f.kind {
		case brokenWatches:
			w.cluster.BreakWatches(f.strikes)
			time.Sleep(duration)
		case crash:
			w.service.crash(f.replicas[0], duration)
		default:
			time.Sleep(duration)
		}
	})
}

// vetoGroup marks the requests that another webhook refuses, whatever lifeguard answers.
const vetoGroup = "vetoed"

// installVeto adds the webhook that refuses the requests of the vetoGroup.
func installVeto(cluster *memcluster.Cluster) {
	cluster.Load(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: veto}
webhooks:
- name: veto.example
  clientConfig: {service: {namespace: default, name: veto}}
  rules:
  - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: [DELETE]}
  - {apiGroups: [""], apiVersions: ["*"], resources: [secrets], operations: [CREATE, UPDATE]}
  matchConditions: [{name: marked, expression: '"` + vetoGroup + `" in request.userInfo.groups'}]
`)
	cluster.Route("default", "veto", http.HandlerFunc(veto))
}

func veto(w http.ResponseWriter, call *http.Request) {
	var review admissionv1.AdmissionReview
	if err := json.NewDecoder(call.Body).Decode(&review); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Result: &metav1.Status{Code: http.StatusForbidden, Message: "vetoed"}}
	review.Request = nil
	_ = json.NewEncoder(w).Encode(review)
}
