package holds

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/removal"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/test/memcluster"
)

const chart = `
{apiVersion: v1, kind: ServiceAccount, metadata: {name: crd-lifeguard, namespace: crd-lifeguard}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: crd-lifeguard-holds, namespace: crd-lifeguard}, data: {v1.unknown: "{}"}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: crd-lifeguard-canary}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: crd-lifeguard},
 spec: {policyName: crd-lifeguard, validationActions: [Deny]}}
---
{apiVersion: v1, kind: Secret, metadata: {name: held, namespace: shop}}
`

// rig is two replicas' Holds on one cluster. The first leads.
type rig struct {
	*testing.T
	cluster  *memcluster.Cluster
	server   *memcluster.Server
	replicas [2]*Holds
}

func run(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, cluster: memcluster.New(t)}
		r.cluster.Load(chart)
		r.server = r.cluster.NewServer("api", memcluster.Lag{PolicyRefresh: time.Second})
		for i := range r.replicas {
			r.replicas[i] = New(t.Context(), r.clients(names.User(names.Product)), names.Product, time.Now)
		}
		go r.replicas[0].Run(t.Context(), func(context.Context, removal.Hold) bool { return true })
		time.Sleep(5 * time.Second)
		test(r)
	})
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Error(err)
	}
}

func (r *rig) clients(user string) *kube.Clients {
	clients, err := kube.Connect(r.server.Config(user))
	r.check(err)
	return clients
}

// hold puts a hold on a user in force, within the time that a webhook has.
func (r *rig) hold(replica int, user string) error {
	ctx, cancel := context.WithTimeout(r.Context(), 19*time.Second)
	defer cancel()
	write := removal.Write{Release: model.Release("shop", "app"), Objects: []model.ObjectRef{{GroupKind: model.SecretKind, Namespace: "shop", Name: "held"}}}
	record := model.Node{ObjectRef: model.ObjectRef{GroupKind: model.SecretKind, Namespace: "shop", Name: "record"}}
	change := refusalOf(removal.Request{Operation: removal.Uninstall, User: user, Arrived: time.Now(), Object: record, Write: write})
	if err := r.replicas[replica].Submit(change, time.Time{})(ctx); err != nil {
		return err
	}
	return r.replicas[replica].AwaitHolds(ctx)
}

func (r *rig) wantHeld(user string, want bool) {
	r.Helper()
	err := r.clients(user).CoreV1().Secrets("shop").Delete(r.Context(), "held", metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}})
	if (err != nil) != want || want && !strings.Contains(err.Error(), "refused your uninstall of release shop/app") {
		r.Errorf("the deletion by %s gave %v", user, err)
	}
}

func isWriteOfHolds(request memcluster.Request) bool {
	return request.Verb == "update" && request.Name == names.Holds
}

func TestManyHoldsShareFewWrites(t *testing.T) {
	run(t, func(r *rig) {
		r.cluster.Intercept(func(ctx context.Context, request memcluster.Request, next memcluster.Serve) memcluster.Response {
			if request.User == names.User(names.Product) {
				kube.Pause(ctx, time.Second)
			}
			return next(ctx, request)
		})
		before := len(r.cluster.Requests())
		var holding sync.WaitGroup
		for i := range 60 {
			holding.Go(func() {
				r.check(r.hold(i%2, fmt.Sprint(i)))
				r.wantHeld(fmt.Sprint(i), true)
			})
		}
		holding.Wait()
		writes := 0
		for _, exchange := range r.cluster.Requests()[before:] {
			if isWriteOfHolds(exchange.Request) {
				writes++
			}
		}
		if writes > 8 {
			r.Errorf("the ConfigMap was written %d times", writes)
		}
	})
}

func TestAHoldThatCannotBeWrittenBindsItsReplicaAndIsWrittenLater(t *testing.T) {
	run(t, func(r *rig) {
		repair := r.cluster.Intercept(func(ctx context.Context, request memcluster.Request, next memcluster.Serve) memcluster.Response {
			if isWriteOfHolds(request) {
				return memcluster.Response{Err: errors.New("injected fault")}
			}
			return next(ctx, request)
		})
		if err := r.hold(1, "admin"); err == nil || !strings.Contains(err.Error(), "injected fault") {
			r.Errorf("got %v", err)
		}
		if !r.replicas[1].Watched().Binds("admin") || r.replicas[0].Watched().Binds("admin") {
			r.Error("the hold must bind the replica that has it, and no other can know of it")
		}
		repair()
		time.Sleep(3 * time.Second)
		r.wantHeld("admin", true)
	})
}

func TestAWriteThatGetsNoAnswerIsSentAgainInTime(t *testing.T) {
	run(t, func(r *rig) {
		var lose sync.Once
		r.cluster.Intercept(func(ctx context.Context, request memcluster.Request, next memcluster.Serve) memcluster.Response {
			lost := false
			if isWriteOfHolds(request) {
				lose.Do(func() { lost = true })
			}
			if lost {
				<-ctx.Done()
				return memcluster.Response{Err: ctx.Err()}
			}
			return next(ctx, request)
		})
		r.check(r.hold(1, "admin"))
		r.wantHeld("admin", true)
	})
}

func TestHoldsSurviveTheLossOfTheirObjectsAndThenRunOut(t *testing.T) {
	run(t, func(r *rig) {
		r.check(r.hold(1, "admin"))
		admin := r.clients("root")
		r.check(admin.CoreV1().ConfigMaps(names.Product).Delete(r.Context(), names.Holds, metav1.DeleteOptions{}))
		r.check(admin.AdmissionregistrationV1().ValidatingAdmissionPolicies().Delete(r.Context(), names.Product, metav1.DeleteOptions{}))
		time.Sleep(5 * time.Second)
		r.wantHeld("admin", true)

		time.Sleep(removal.HoldLife)
		r.wantHeld("admin", false)
		if left := r.cluster.Get("configmaps", names.Product, names.Holds).Object["data"]; left != nil {
			r.Errorf("the ConfigMap still has %v", left)
		}
	})
}

// A tool that replaces the chart's objects empties the ConfigMap, whose generation is then behind the policy's.
func TestThePolicyFollowsAConfigMapThatWasEmptied(t *testing.T) {
	run(t, func(r *rig) {
		r.check(r.hold(1, "first"))
		r.check(r.hold(1, "second"))
		_, err := r.clients("root").CoreV1().ConfigMaps(names.Product).Patch(r.Context(), names.Holds, types.MergePatchType,
			[]byte(`{"metadata":{"annotations":null},"data":null}`), metav1.PatchOptions{})
		r.check(err)
		r.check(r.hold(1, "third"))
		r.wantHeld("third", true)
		r.wantHeld("first", false)
	})
}

func TestARemovalWaitsForThePolicyOnlyAfterALift(t *testing.T) {
	run(t, func(r *rig) {
		r.check(r.hold(0, "admin"))
		start := time.Now()
		r.check(r.replicas[1].AwaitLifts(r.Context()))
		if waited := time.Since(start); waited > 0 {
			r.Errorf("it waited %s although nothing was lifted", waited)
		}
		r.check(r.replicas[1].Submit(removal.End(r.replicas[1].Stored().Holds), start.Add(time.Minute))(r.Context()))
		r.check(r.replicas[1].AwaitLifts(r.Context()))
		r.wantHeld("admin", false)
	})
}

func TestAFailedReadLeavesToThePolicyWhatThatHas(t *testing.T) {
	run(t, func(r *rig) {
		r.check(r.hold(0, "admin"))
		r.cluster.Intercept(func(context.Context, memcluster.Request, memcluster.Serve) memcluster.Response {
			return memcluster.Response{Err: errors.New("injected fault")}
		})
		_ = r.hold(1, "unwritten")
		entries, err := r.replicas[1].Read(r.Context())
		for user, want := range map[string]bool{"admin": false, "unwritten": true} {
			held := model.Node{ObjectRef: model.ObjectRef{GroupKind: model.SecretKind, Namespace: "shop", Name: "held"}}
			if _, got := entries.HoldOn(removal.Request{Operation: removal.Delete, User: user, Object: held}); got != want || err == nil {
				r.Errorf("%s: held is %t, after the error %v", user, got, err)
			}
		}
	})
}

func TestAReplicaThatLagsDoesNotUndoThePolicy(t *testing.T) {
	run(t, func(r *rig) {
		r.check(r.hold(0, "admin"))
		lagging := r.replicas[1]
		lagging.store.last.Store(&state{})
		writes := len(r.cluster.Changes())
		r.check(lagging.policy.sync(r.Context()))
		if changes := r.cluster.Changes()[writes:]; len(changes) > 0 {
			r.Errorf("it wrote %s", changes[0].Resource)
		}
	})
}
