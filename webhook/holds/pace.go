package holds

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/removal"
)

// pace is how long the API server has lately taken to answer.
type pace struct{ last atomic.Int64 }

func (p *pace) roundTrip() time.Duration { return time.Duration(p.last.Load()) }

// timed sends one request and notes how long it took. Many verdicts may be waiting for it, so a request that gets no
// answer is given up in time for another. On an API server that is slow for all, the next one gets longer.
func timed[T any](ctx context.Context, p *pace, request func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, removal.Margin/2+2*min(p.roundTrip(), 2*removal.Margin))
	defer cancel()
	start := time.Now()
	answer, err := request(ctx)
	p.last.Store(int64(time.Since(start)))
	return answer, err
}
