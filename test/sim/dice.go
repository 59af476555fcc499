package sim

import (
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"time"
)

// dice are the random choices of one goroutine.
type dice struct{ *rand.Rand }

// dice returns choices that depend only on the seed and on some labels. So one actor's choices do not change with
// the order in which Go runs the others.
func (w *world) dice(labels ...any) dice { return newDice(w.seed, labels...) }

func newDice(seed uint64, labels ...any) dice {
	hash := fnv.New64a()
	_, _ = fmt.Fprintln(hash, labels...)
	return dice{rand.New(rand.NewPCG(seed, hash.Sum64()))}
}

// fork returns dice for another goroutine.
func (d dice) fork() dice { return dice{rand.New(rand.NewPCG(d.Uint64(), d.Uint64()))} }

func (d dice) chance(share float64) bool { return d.Float64() < share }

func (d dice) upTo(longest time.Duration) time.Duration { return d.between(0, longest) }

func (d dice) between(shortest, longest time.Duration) time.Duration {
	return shortest + time.Duration(d.Int64N(int64(longest-shortest)+1))
}

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }
