package sim

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/crd-lifeguard/crd-lifeguard/test/inprocess"
	"github.com/crd-lifeguard/crd-lifeguard/test/memcluster"
)

// network carries every request to the API servers, with its delays and faults.
type network struct {
	world  *world
	faults faults
	isSlow atomic.Bool
}

// nearby is the round trip of the users, and of lifeguard while it starts.
const nearby = 4 * time.Millisecond

// slowDown gives lifeguard the round trip of the run's conditions, and speedUp ends that.
func (n *network) slowDown() { n.isSlow.Store(true) }
func (n *network) speedUp()  { n.isSlow.Store(false) }

// responseKey is the key in a request's context of a *memcluster.Response, which the network fills in.
type responseKey struct{}

func (n *network) carry(ctx context.Context, request memcluster.Request, next memcluster.Serve) memcluster.Response {
	d := n.world.dice(request.Agent, request.User, request.URL.Path, request.Verb, time.Now().UnixNano())
	if request.User == inprocess.User {
		return n.carryForLifeguard(ctx, d, request, next)
	}
	request.AdmitTwice = d.chance(n.world.admitTwice)
	response := deliver(ctx, d, nearby, request, next)
	if wanted, found := ctx.Value(responseKey{}).(*memcluster.Response); found {
		*wanted = response
	}
	return response
}

func (n *network) carryForLifeguard(ctx context.Context, d dice, request memcluster.Request, next memcluster.Serve) memcluster.Response {
	roundTrip := nearby
	if n.isSlow.Load() {
		roundTrip = n.world.roundTrip
	}
	for _, f := range n.faults.activeOn(request.Agent) {
		switch {
		case !f.strikes(request):
		case f.kind == slowAPI:
			roundTrip = max(roundTrip, f.roundTrip)
		case f.kind == brokenWatches && request.Verb == "watch":
			return memcluster.Response{Err: apierrors.NewServiceUnavailable("the simulation broke this watch")}
		case f.kind == failedReads && !request.IsWrite() && request.Verb != "watch" && d.chance(0.7):
			next = failing
		case f.kind == lostWrites && request.IsWrite() && d.chance(0.5):
			next = losing(d.chance(0.5), d.chance(0.5), next)
		}
	}
	return deliver(ctx, d, roundTrip, request, next)
}

func failing(context.Context, memcluster.Request) memcluster.Response {
	return memcluster.Response{Err: apierrors.NewInternalError(errors.New("the simulation failed this read"))}
}

// losing never answers a write, which it may or may not apply. Its client waits in vain, or loses its connection.
func losing(applies, hangs bool, next memcluster.Serve) memcluster.Serve {
	return func(ctx context.Context, request memcluster.Request) memcluster.Response {
		if applies {
			next(ctx, request)
		}
		if hangs {
			time.Sleep(time.Minute)
		}
		return memcluster.Response{Err: errors.New("the simulation lost this write")}
	}
}

// deliver delays a request and its answer. A write that is on its way arrives even if its client has given up.
func deliver(ctx context.Context, d dice, roundTrip time.Duration, request memcluster.Request, next memcluster.Serve) memcluster.Response {
	if ctx.Err() != nil {
		return memcluster.Response{Err: ctx.Err()}
	}
	there, back := d.between(roundTrip*45/100, roundTrip*55/100), d.between(roundTrip*45/100, roundTrip*55/100)
	onTheWay := ctx
	if request.IsWrite() {
		onTheWay = context.WithoutCancel(ctx)
	}
	answered := make(chan memcluster.Response, 1)
	go func() {
		time.Sleep(there)
		response := next(onTheWay, request)
		time.Sleep(back)
		answered <- response
	}()
	select {
	case <-ctx.Done():
		return memcluster.Response{Err: ctx.Err()}
	case response := <-answered:
		return response
	}
}
