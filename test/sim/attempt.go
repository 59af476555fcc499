package sim

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/test/memcluster"
	"github.com/crd-lifeguard/crd-lifeguard/test/sim/recording"
)

// Besides the recorded commands, an attempt can be one of these.
const (
	// deleteCRD is kubectl delete crd, for the widgets.
	deleteCRD = "delete crd"
	// deleteInstaller is kubectl delete for the Application or Kustomization. Its controller's Deletion follows.
	deleteInstaller = "delete the installer"
	// bystanderDeletes and deleteNow are dry runs: by another user, and by the remover with kubectl delete --now.
	bystanderDeletes = "a bystander's deletes"
	deleteNow        = "delete --now"
)

// attempt is one run of a remover, with all that it sent.
type attempt struct {
	operator      *operator
	command, user string
	start, end    time.Time
	// overrides and wasRunning are as they were at the start. isAccepted means that those overrides accept all harm.
	overrides              map[ref]override
	wasRunning, isAccepted bool
	// dropsCRD is for an upgrade.
	dropsCRD bool
	// cause is the deletion of the installer, for a controller's Deletion.
	cause *attempt
	// wasCutOff means that the remover was killed.
	wasCutOff bool
	sent      []*sent
}

func isUninstall(command string) bool {
	return command == recording.Uninstall || command == recording.UninstallWithHook
}

func (a *attempt) isUninstall() bool { return isUninstall(a.command) }

// isAllowedUninstall reports whether the attempt is an uninstall that lifeguard may have allowed. It also may have if
// its answer was lost.
func (a *attempt) isAllowedUninstall() bool {
	return a.isUninstall() && a.announcement() != nil && a.announcement().outcome() != refused
}

func (a *attempt) startedWithErase() bool {
	return slices.Contains(slices.Collect(maps.Values(a.overrides)), erase)
}

func (a *attempt) sentOf(class recording.Class) []*sent {
	return slices.DeleteFunc(slices.Clone(a.sent), func(s *sent) bool { return s.Class() != class })
}

// announcement returns the write of Helm's record on which lifeguard decides, or nil.
func (a *attempt) announcement() *sent {
	if i := slices.IndexFunc(a.sent, func(s *sent) bool { return s.IsRecord() }); i >= 0 {
		return a.sent[i]
	}
	return nil
}

// sent is one write, and its answer.
type sent struct {
	recording.Write
	memcluster.Response
	at, answered time.Time
}

// outcome is what became of a write.
type outcome string

const (
	done    outcome = "done"
	missing outcome = "not found"
	// kept is lifeguard's answer 404, with which it keeps a CRD and lets Helm finish.
	kept    outcome = "kept"
	refused outcome = "refused"
	vetoed  outcome = "vetoed"
	// unanswered means that a webhook of lifeguard's that fails closed gave no answer.
	unanswered outcome = "unanswered"
	failed     outcome = "failed"
)

func (s *sent) outcome() outcome {
	if s.Err == nil {
		return done
	}
	message := s.Err.Error()
	byLifeguard := strings.Contains(message, names.Product)
	switch {
	case strings.Contains(message, "failed calling webhook"):
		return unanswered
	case apierrors.IsNotFound(s.Err) && byLifeguard:
		return kept
	case apierrors.IsNotFound(s.Err):
		return missing
	case byLifeguard:
		return refused
	case strings.Contains(message, "vetoed"):
		return vetoed
	}
	return failed
}

// hasFailed is true if the remover takes the answer for a failure.
func (s *sent) hasFailed() bool { return s.Err != nil && !apierrors.IsNotFound(s.Err) }

// wasLost reports whether a call of lifeguard was cut off, by the network or by a replica's death. A call that ran
// into its time-out was not lost: lifeguard has to answer in time, however slow the API server is.
func (s *sent) wasLost() bool {
	return slices.ContainsFunc(s.FailedCalls, func(err error) bool { return !errors.Is(err, context.DeadlineExceeded) })
}

// isStopped reports whether lifeguard kept the write from being done, by a refusal or by its silence.
func (s *sent) isStopped() bool {
	return s.outcome() == refused || s.outcome() == unanswered
}

func (s *sent) warns(text string) bool {
	return slices.ContainsFunc(s.Warnings, func(warning string) bool { return strings.Contains(warning, text) })
}

func (s *sent) String() string {
	line := s.Verb + " " + targetOf(s.Write).String()
	if s.Status != "" {
		line += " to " + s.Status
	}
	return line
}
