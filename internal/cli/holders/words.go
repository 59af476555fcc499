package holders

import (
	"github.com/crd-lifeguard/crd-lifeguard/internal/decide/orphan"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// The flags of rescue that advice names.
const (
	FinalizerFlag        = "finalizer"
	NotOperatorFlag      = "not-operator"
	IgnoreUnobservedFlag = "ignore-unobserved"
)

// Describe says whose a finalizer is, and whether that runs.
func Describe(holder orphan.Holder) string {
	var titles []string
	for _, workload := range holder.Workloads {
		titles = append(titles, workload.Title())
	}
	switch {
	case holder.Standing == orphan.Kubernetes:
		return "it is Kubernetes' own"
	case holder.Standing == orphan.Running:
		return holder.Operator + " still runs as " + titles[0]
	case holder.Standing == orphan.Departed:
		return holder.Operator + " is gone"
	case holder.Standing == orphan.Stopped:
		return holder.Operator + " is only stopped: " + holder.Idle.Title() + " is scaled to 0"
	case holder.Standing == orphan.Outside:
		return holder.Operator + " may run outside the cluster: " + holder.Evidence
	case holder.Standing == orphan.Unsure && holder.Workloads[0].GroupKind == model.ServiceKind:
		return text.And(titles) + " is still there, and nothing shows whether " + holder.Operator + " runs behind it"
	case holder.Standing == orphan.Unsure:
		return text.And(titles) + " may write the objects, and nothing shows whether as " + holder.Operator
	}
	whose := "nothing shows whose it is"
	if holder.Operator != "" {
		whose = "it is that of " + holder.Operator + ", without which a disk may stay attached or leak"
	}
	if len(titles) > 0 {
		return whose + "; " + text.And(titles) + " may write the objects"
	}
	return whose + ", and no running workload is seen to look after it"
}

// Overrule returns what a person must know to have a finalizer removed all the same, and rescue's flags for that.
// It has none for a controller that surely runs.
func Overrule(finalizer string, holder orphan.Holder) (condition string, flags []string) {
	if holder.Standing == orphan.Running && !holder.ByName {
		return "", nil
	}
	if holder.Standing == orphan.Stopped {
		return "If it stays stopped, skip its clean-up", []string{"--" + NotOperatorFlag + "=" + orphan.WorkloadName(holder.Idle)}
	}
	for _, workload := range holder.Workloads {
		flags = append(flags, "--"+NotOperatorFlag+"="+orphan.WorkloadName(workload))
	}
	if holder.Standing == orphan.Unsure && holder.Evidence == "" || finalizer == "" {
		return "If you know that none of those is its operator", flags
	}
	flags = append(flags, "--"+FinalizerFlag+"="+finalizer)
	if holder.ByName {
		return "Only its name ties it to that workload. If you know that it will never remove it", flags
	}
	return "If its controller is gone for good, and is no add-on that your platform runs outside the cluster", flags
}

// Key is the same for holders of which the same is said.
func Key(finalizer string, holder orphan.Holder) string { return finalizer + " " + Describe(holder) }
