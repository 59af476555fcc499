package helm

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
)

// Event is a moment at which Helm runs hooks.
type Event string

// The events of an uninstall.
const (
	PreDelete  Event = "pre-delete"
	PostDelete Event = "post-delete"
)

// Hook is an object that Helm creates at some events.
type Hook struct {
	model.ObjectRef
	// Generated means that Name is only the start of the name, from generateName.
	Generated bool
	Events    []Event
	// Running means that Helm creates the object straight after it has written this record.
	Running bool
	// Replaced means that Helm first deletes the object, and that it may exist until then.
	Replaced bool
}

// OnlyOnDelete reports whether the hook belongs to no event but those of an uninstall.
func (h Hook) OnlyOnDelete() bool {
	return !slices.ContainsFunc(h.Events, func(event Event) bool { return event != PreDelete && event != PostDelete })
}

// OnDelete reports whether an uninstall runs the hook.
func (h Hook) OnDelete() bool {
	return slices.Contains(h.Events, PreDelete) || slices.Contains(h.Events, PostDelete)
}

func (h Hook) runsCode() bool {
	return h.GroupKind == schema.GroupKind{Group: "batch", Kind: "Job"} || h.GroupKind == schema.GroupKind{Kind: "Pod"}
}

// hook is a hook as the record holds it.
type hook struct {
	Manifest       string   `json:"manifest"`
	Events         []Event  `json:"events"`
	DeletePolicies []string `json:"delete_policies"`
	LastRun        struct {
		Phase     string `json:"phase"`
		StartedAt string `json:"started_at"`
	} `json:"last_run"`
}

func (h hook) replaced() bool {
	if len(h.DeletePolicies) == 0 {
		return true
	}
	return slices.Contains(h.DeletePolicies, "before-hook-creation") && !slices.Contains(h.DeletePolicies, "hook-succeeded")
}

// running reports whether Helm is starting a hook. It compares times, because an interrupted run leaves
// its hook "Running" in the stored record.
func (r *Record) running(h hook) bool {
	started, err := time.Parse(time.RFC3339Nano, h.LastRun.StartedAt)
	attempted, _ := time.Parse(time.RFC3339Nano, r.Info.Deleted)
	return h.LastRun.Phase == "Running" && err == nil && !started.Before(attempted)
}

// HasPreDeleteHook reports whether an uninstall would begin with a hook.
func (r *Record) HasPreDeleteHook() bool {
	return slices.ContainsFunc(r.Hooks, func(h hook) bool { return slices.Contains(h.Events, PreDelete) })
}

// StartsHook reports whether Helm writes this record just before it creates a hook of an event.
func (r *Record) StartsHook(event Event) bool {
	return slices.ContainsFunc(r.Hooks, func(h hook) bool { return slices.Contains(h.Events, event) && r.running(h) })
}
