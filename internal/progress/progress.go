// Package progress shows on a terminal how far a long run has got. Without a Meter in its context, it does nothing.
package progress

import (
	"context"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// delay keeps a short run quiet.
	delay   = 500 * time.Millisecond
	refresh = 100 * time.Millisecond
)

// Meter draws one line, for the task that started first.
type Meter struct {
	out  io.Writer
	busy atomic.Bool
}

type meterKey struct{}

// To returns a context whose tasks draw on a terminal.
func To(ctx context.Context, terminal io.Writer) context.Context {
	return context.WithValue(ctx, meterKey{}, &Meter{out: terminal})
}

// Task is some steps of one sort. Nothing else may write to the terminal until it has ended.
type Task struct {
	label string
	total int
	done  atomic.Int64

	stop    chan struct{}
	drawing sync.WaitGroup
}

// Start begins a task of total steps, or of an unknown number for 0.
func Start(ctx context.Context, label string, total int) *Task {
	task := &Task{label: label, total: total, stop: make(chan struct{})}
	if meter, found := ctx.Value(meterKey{}).(*Meter); found && meter.busy.CompareAndSwap(false, true) {
		task.drawing.Go(func() {
			defer meter.busy.Store(false)
			task.draw(meter.out)
		})
	}
	return task
}

// Step counts one as done.
func (t *Task) Step() { t.done.Add(1) }

// End returns once the task's line is cleared.
func (t *Task) End() {
	close(t.stop)
	t.drawing.Wait()
}

func (t *Task) draw(out io.Writer) {
	const clearLine = "\r\x1b[K"
	drawn := false
	for pause := delay; ; pause = refresh {
		select {
		case <-t.stop:
			if drawn {
				_, _ = io.WriteString(out, clearLine)
			}
			return
		case <-time.After(pause):
			drawn = true
			_, _ = io.WriteString(out, clearLine+t.line())
		}
	}
}

func (t *Task) line() string {
	done := t.done.Load()
	switch {
	case t.total > 0:
		return fmt.Sprintf("%s: %d of %d", t.label, done, t.total)
	case done > 0:
		return fmt.Sprintf("%s: %d", t.label, done)
	}
	return t.label + "..."
}
