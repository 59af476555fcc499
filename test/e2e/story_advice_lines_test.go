//go:build slow

package e2e

import (
	"bytes"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

// The lines that introduce a command.
const (
	toStrand        = "To remove only the operator, and keep the objects"
	toKeepCRDs      = "To keep the CRDs and their objects"
	toOrphan        = "To delete only this object, unsaved, and keep what it owns"
	toDetach        = ", and keep what it installed"
	toForget        = "To delete only the old records"
	toDrain         = "To save and delete"
	toWait          = "Being deleted already; wait for its finalizers"
	toUninstallApp  = "To uninstall that, which deletes its objects unsaved"
	toBackUp        = "To save the objects in a file"
	toErase         = "To erase them, after a snapshot that lacks the Secrets and workloads which they own"
	toEraseUnsaved  = "To erase them with no promise of an undo, volume claims included"
	toBringBack     = "To bring those back"
	toRecreateHook  = "take its manifest from"
	toDiagnose      = "If it is gone for good"
	toDeleteWebhook = "To delete it afterwards, unsaved"
	toRestore       = "If any go missing"
	toSeeTheReason  = "For the reason, run"
)

var lineMeanings = []lineMeaning{
	{says: toStrand, removes: true, check: func(a *advised, command string) {
		paste(a.c, command).OK()
		a.remove().OK("Saved 1 object", "as a precaution")
		a.wantWidget()
	}},
	{says: toKeepCRDs, removes: true, check: func(a *advised, command string) {
		paste(a.c, command).OK()
		a.remove().OK()
		a.wantWidget()
	}},
	{says: toOrphan, loses: []string{"ConfigMap"}, check: func(a *advised, command string) {
		paste(a.c, command).OK("deleted")
		wantEqual(a.t, "", a.get("{.metadata.ownerReferences}{.metadata.deletionTimestamp}", "deployment/operator"))
	}},
	{says: toDetach, check: func(a *advised, command string) {
		paste(a.c, command).OK("patched")
		a.remove().OK().Omits("Warning")
	}},
	{says: toForget, check: func(a *advised, command string) {
		paste(a.c, command).OK("deleted")
		a.c.Helm("list", "-n", a.name, "-q").OK("successor").Omits(a.name)
	}},
	{says: toDrain, removes: true, check: func(a *advised, command string) {
		a.whileTheOperatorWorks(a.hasBackup, func() { paste(a.c, command).OK("Nothing depends on it any more") })
		a.remove().OK()
	}},
	{says: toWait, loses: []string{"Secret"}, check: func(a *advised, command string) {
		a.whileTheOperatorWorks(atOnce, func() { paste(a.c, command).OK() })
		a.wantNoWidget()
	}},
	{says: toUninstallApp, loses: []string{"Widget", "Secret"}, check: func(a *advised, command string) {
		paste(a.c, command).OK()
		a.wantNoWidget()
	}},
	{says: toBackUp, check: func(a *advised, command string) {
		paste(a.c, command).OK("1 object", "1 Secret object")
		a.wantWidget()
	}},
	{says: toErase, removes: true, loses: []string{"Secret"}, check: func(a *advised, command string) {
		paste(a.c, command).OK()
		a.undo(a.remove().OK("Saved 1 object"))
	}},
	{says: toEraseUnsaved, removes: true, loses: []string{"Widget", "Secret", "PersistentVolumeClaim"}, check: func(a *advised, command string) {
		paste(a.c, command).OK()
		a.remove().OK()
		a.wantNoWidget()
	}},
	{says: toBringBack, check: func(a *advised, command string) {
		paste(a.c, command).OK()
		a.c.Kubectl("get", "validatingadmissionpolicybinding", a.name).OK()
	}},
	{says: toRecreateHook, loses: []string{"ConfigMap"}, check: func(a *advised, command string) { paste(a.c, command).OK("name: shared-hook") }},
	{says: toDiagnose, loses: []string{"Deployment"}, check: func(a *advised, command string) {
		if result := paste(a.c, command); !result.Says("No running workload is seen behind finalizers on widgets." + a.group) {
			a.t.Error(result.Output)
		}
	}},
	{says: toDeleteWebhook, removes: true, check: func(a *advised, command string) { paste(a.c, command).OK("deleted") }},
	{says: toRestore, removes: true, loses: []string{"Secret"}, check: func(a *advised, command string) {
		a.whileTheOperatorWorks(atOnce, func() { a.c.Kubectl("delete", "widgets."+a.group, "w", "-n", a.tenant()).OK() })
		paste(a.c, command).OK("Created 1")
		a.wantWidget()
	}},
	{says: toSeeTheReason, loses: []string{"ConfigMap"}, check: func(a *advised, command string) { paste(a.c, command).Fails("would be erased") }},
}

func (a *advised) wantWidget() {
	a.t.Helper()
	a.c.Kubectl("get", "widgets."+a.group, "w", "-n", a.tenant(), "-o", "yaml").OK("9007199254740993").Omits("deletionTimestamp")
}

func (a *advised) wantNoWidget() {
	a.t.Helper()
	harness.Eventually(a.t, "the widget to go", func() error { return harness.Unless(len(a.c.Stored(a.group, "widgets")) == 0, "it is stored") })
}

// undo follows the line of an allowed erasure that brings the widget back.
func (a *advised) undo(erasure harness.Result) {
	a.t.Helper()
	a.whileTheOperatorWorks(atOnce, a.wantNoWidget)
	harness.Eventually(a.t, "the deletion of the CRD to end", func() error {
		return harness.Unless(a.get("{.metadata.deletionTimestamp}", "crd/widgets."+a.group, "--ignore-not-found") == "", "it is Terminating")
	})
	paste(a.c, "kubectl "+strings.Join(printed(a.t, erasure, "kubectl lifeguard restore"), " ")).OK("failed 0")
	a.wantWidget()
}

func atOnce() bool { return true }

// hasBackup reports whether a command has finished a file. Until then its header has a count of nines.
func (a *advised) hasBackup() bool {
	return slices.ContainsFunc(a.backups(), func(file string) bool {
		data, _ := os.ReadFile(file)
		return len(data) > 0 && !bytes.Contains(data, []byte("999999999"))
	})
}

// whileTheOperatorWorks takes the finalizer off the widget once it is being deleted, and isReady holds.
func (a *advised) whileTheOperatorWorks(isReady func() bool, do func()) {
	done := make(chan struct{})
	var working sync.WaitGroup
	working.Go(func() {
		widget := []string{"widgets." + a.group, "w", "-n", a.tenant()}
		for {
			select {
			case <-done:
				return
			case <-time.After(300 * time.Millisecond):
			}
			if isReady() && a.c.Kubectl(append([]string{"get", "-o", "jsonpath={.metadata.deletionTimestamp}"}, widget...)...).Stdout != "" {
				a.c.Kubectl(append([]string{"patch", "--type=merge", "-p", `{"metadata":{"finalizers":null}}`}, widget...)...)
			}
		}
	})
	defer working.Wait()
	defer close(done)
	do()
}
