package sim

import (
	"slices"
	"time"

	"github.com/crd-lifeguard/crd-lifeguard/test/sim/recording"
)

// person is whoever wants one operator gone. The person changes things, tries a removal, waits and tries again.
type person struct {
	*operator
	// faultShare is the share of removals around which a fault strikes lifeguard.
	faultShare float64
}

// longestStall is the longest that a remover pauses in the middle of an attempt. A hold lasts twice as long.
const longestStall = 5 * time.Minute

func (p person) live() {
	if p.dice.chance(0.7) {
		p.addWidget()
	}
	for range 2 + p.dice.IntN(4) {
		command := p.chooseCommand()
		p.prepare(command)
		p.pause()
		if p.dice.chance(p.faultShare) {
			p.tempt()
		}
		p.probeDuring(func() { p.remove(p.mishaps(command)) })
		if !p.isRunning() && p.dice.chance(0.5) {
			break
		}
	}
	// Whatever passes the attempts have left must not excuse this one.
	if p.has(p.ref("crd")) {
		p.setOverride(noOverride, p.allCarriers()...)
		p.addWidget()
		p.pause()
		p.attempt(plan{command: deleteCRD, user: p.remover()})
	}
}

// remover is the user who sends the deletes of the operator's objects.
func (o *operator) remover() string {
	if o.tool.isController() {
		return controllerUsers[o.tool]
	}
	return o.user
}

func (p person) chooseCommand() string {
	switch {
	case p.dice.chance(0.1):
		return deleteCRD
	case p.tool == kubectl:
		return recording.DeleteFile
	case p.tool.isController() && p.has(p.installer()):
		return pick(p.dice, recording.Prune, deleteInstaller)
	case p.tool.isHelm() && p.isRunning() && p.releaseStatus() == "deployed" && p.dice.chance(0.25):
		return recording.Upgrade
	case p.tool.isHelm() && p.releaseStatus() != "":
		return pick(p.dice, recording.Uninstall, recording.UninstallWithHook)
	}
	return deleteCRD
}

// carriersFor returns the objects on which an override for a command goes. The first is judged first.
func (o *operator) carriersFor(command string) []ref {
	switch command {
	case recording.Uninstall, recording.UninstallWithHook:
		if stored := o.revisions(); len(stored) > 0 {
			return []ref{o.record(slices.Max(stored))}
		}
		return nil
	case recording.DeleteFile:
		return []ref{o.ref("namespace"), o.ref("crd")}
	case recording.Prune:
		return []ref{o.ref("deployment"), o.ref("namespace"), o.ref("crd")}
	case deleteInstaller:
		return []ref{o.installer()}
	}
	return []ref{o.ref("crd")}
}

// prepare changes the widgets and the overrides before a command.
func (p person) prepare(command string) {
	switch roll := p.dice.Float64(); {
	case roll < 0.25:
		p.addWidget()
	case roll < 0.5:
		p.deleteWidgets(p.dice.upTo(pick(p.dice, 0, 2*time.Second, 15*time.Second)))
	}
	switch roll, carriers := p.dice.Float64(), p.carriersFor(command); {
	case roll < 0.2:
		p.setOverride(pick(p.dice, keepObjects, erase, erase), carriers...)
	case roll < 0.3:
		p.setOverride(pick(p.dice, keepObjects, erase, erase), carriers[:min(1, len(carriers))]...)
	case roll < 0.8:
		p.setOverride(noOverride, p.allCarriers()...)
	}
}

// pause is mostly short, so that attempts meet the holds and passes of earlier ones.
func (p person) pause() {
	time.Sleep(p.dice.upTo(pick(p.dice, 0, 100*time.Millisecond, 2*time.Second, 2*time.Second, 30*time.Second, 2*time.Minute)))
}

// tempt has a fault strike shortly before the next removal, or during it.
func (p person) tempt() {
	f, duration := randomFault(p.dice)
	if p.dice.chance(0.4) {
		p.world.strike(f, duration)
		time.Sleep(p.dice.upTo(duration))
		return
	}
	delay := p.dice.upTo(pick(p.dice, 4*p.world.roundTrip, 2*time.Second))
	p.world.actors.Go(func() {
		time.Sleep(delay)
		p.world.strike(f, duration)
	})
}

// mishaps returns a plan for a command, in which the remover is sometimes vetoed, killed or stalled.
func (p person) mishaps(command string) plan {
	planned := plan{command: command}
	steps := len(p.runOf(command, recording.Nothing))
	// The step on which lifeguard decides is the most interesting.
	step := 1 + p.dice.IntN(pick(p.dice, min(2, steps), steps))
	switch roll := p.dice.Float64(); {
	case roll < 0.12:
		planned.vetoStep = step
	case roll < 0.2:
		planned.vetoStep, planned.lastStep = step, step
	case roll < 0.28:
		planned.lastStep = step
	case roll < 0.45:
		planned.beforeStep = func(next int) {
			if next == step+1 {
				p.stall(command)
			}
		}
	}
	return planned
}

// stall passes the time for which a remover hangs. Meanwhile a widget may come or go, and an impatient person may
// start a second Helm.
func (p person) stall(command string) {
	end := time.Now().Add(p.dice.upTo(pick(p.dice, 3*time.Second, 30*time.Second, longestStall)))
	p.note("%s stalls", p.tool)
	switch roll := p.dice.Float64(); {
	case roll < 0.4:
		p.addWidget()
	case roll < 0.5:
		p.deleteWidgets(0)
	}
	if isUninstall(command) && p.releaseStatus() != "" && p.dice.chance(0.4) {
		second := plan{command: pick(p.dice, recording.Uninstall, recording.UninstallWithHook), lastStep: pick(p.dice, 0, 2)}
		if p.releaseStatus() == "deployed" && p.isRunning() && p.dice.chance(0.3) {
			second = plan{command: recording.Upgrade, dropped: []string{"extra"}}
		}
		p.attempt(second)
	}
	time.Sleep(time.Until(end))
	p.note("%s goes on", p.tool)
}

// remove carries out a plan, with the choices that its command leaves open.
func (p person) remove(planned plan) {
	switch planned.command {
	case recording.Prune:
		p.prune(planned, 1+p.dice.IntN(3))
	case deleteInstaller:
		p.deleteInstaller(planned)
	case recording.DeleteFile:
		planned.dropped = pick(p.dice, nil, []string{"namespace"})
		p.attempt(planned)
		if p.isRunning() {
			p.applyAgain()
		}
	case recording.Upgrade:
		planned.dropped = pick(p.dice, []string{"extra"}, recording.Dropped)
		p.attempt(planned)
	default:
		if p.dice.chance(0.15) {
			planned.user = "dave"
		}
		p.attempt(planned)
	}
}
