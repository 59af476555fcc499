//go:build slow

package e2e

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cli/doctor"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

// stuckState is a way to be stuck, and how following doctor ends.
type stuckState struct {
	name string
	// arrange gets the situation stuck. Its CRD exists, and no operator runs.
	arrange func(s situation)
	// shows is what doctor says of it. NAME stands for the situation's name.
	shows []string
	// decision is what doctor must leave to a person, if anything. decide is what they then do; by default they run
	// the last command that it gives.
	decision string
	decide   func(s situation)
}

// doctorsReport is the part of doctor's JSON that a user acts on.
type doctorsReport struct {
	Findings []struct {
		Text   string
		Latent bool
		Fixes  []doctor.Fix
	}
}

// patient follows doctor's advice, and keeps all that it has been told.
type patient struct {
	situation
	t    *testing.T
	dir  string
	told string
	ran  []string
}

func (p *patient) doctor(args ...string) harness.Result {
	return p.c.Plugin(append([]string{"doctor", "--stuck-after=0s"}, args...)...)
}

// run pastes a command into a shell. To be given the same one again is to go in a circle.
func (p *patient) run(command string) {
	p.t.Helper()
	if slices.Contains(p.ran, command) {
		p.t.Fatalf("doctor goes in a circle with %q:\n%s\n%s", command, p.told, p.doctor().Output)
	}
	p.ran = append(p.ran, command)
	if strings.HasPrefix(command, "kubectl lifeguard") {
		command += " --yes"
	}
	result := harness.Run(p.t, p.c.In(p.dir).Command("sh", "-c", command))
	if strings.TrimSpace(result.Output) == "" {
		p.t.Fatalf("%s ended in silence", command)
	}
	p.told += result.Output
}

// follow runs the commands that need no decision, until doctor says Healthy or, if one is expected, names that
// decision. It then returns the last command of the decision.
func (p *patient) follow(decision string) (command string) {
	p.t.Helper()
	harness.Eventually(p.t, "doctor to end in Healthy or in "+cmp.Or(decision, "nothing else"), func() error {
		command = ""
		for _, finding := range document[doctorsReport](p.t, p.doctor("-o", "json")).Findings {
			if finding.Latent {
				continue
			}
			if len(finding.Fixes) == 0 {
				p.t.Fatalf("doctor gives no way on for: %s", finding.Text)
			}
			runLooks(p.c, finding.Fixes)
			if i := slices.IndexFunc(finding.Fixes, func(fix doctor.Fix) bool { return !fix.Decision }); i >= 0 {
				p.run(finding.Fixes[i].Command)
				return errors.New("there was more to run")
			}
			command = cmp.Or(command, finding.Fixes[len(finding.Fixes)-1].Command)
		}
		said := p.doctor()
		p.told += said.Output
		return harness.Unless(said.Says(cmp.Or(decision, "Healthy")), "it says:\n%s\nafter:\n%s", said.Output, p.ran)
	})
	return command
}

// bystanders are a widget and a Service with the same finalizer as what is stuck, and a claim.
func (s situation) bystanders() string {
	return documents(widget(s.group, "default", s.name, s.ownFinalizer()), withMetadata(emptyService("default", s.name), s.ownFinalizer()), claim("default", s.name, ""))
}

func claimsIn(c *harness.Cluster) []string {
	return strings.Fields(c.Kubectl("get", "pvc", "-A", "-o", `jsonpath={range .items[*]}{.metadata.namespace}/{.metadata.name} {end}`).OK().Stdout)
}

func TestStoryFollowingDoctorEndsInHealthyOrInADecision(t *testing.T) {
	t.Parallel()
	// Doctor sees a whole cluster, so its states come one after another.
	const clusters = 2
	for share := range clusters {
		t.Run(strconv.Itoa(share), func(t *testing.T) {
			c := alone(t)
			c.InstallLifeguard(quickValues)
			for i := share; i < len(stuckStates); i += clusters {
				if !t.Run(stuckStates[i].name, func(t *testing.T) { wantWayOut(t, c.For(t), stuckStates[i]) }) {
					return
				}
			}
		})
	}
}

func wantWayOut(t *testing.T, c *harness.Cluster, state stuckState) {
	p := &patient{situation: newSituation(c, unique("stuck")), t: t, dir: t.TempDir()}
	named := strings.NewReplacer("NAME", p.name).Replace
	create(c, p.crd())
	create(c, p.bystanders())
	bystanders := func() string {
		return c.Kubectl("get", "service/"+p.name, "pvc/"+p.name, "-o", "jsonpath={..uid} {..finalizers} {..deletionTimestamp}").OK().Stdout +
			fmt.Sprint(c.Stored(p.group, "widgets")["default/"+p.name])
	}
	before := bystanders()
	state.arrange(p.situation)
	claims := claimsIn(c)
	harness.Eventually(t, "doctor to see it", func() error {
		said := p.doctor()
		return harness.Unless(said.Code == 1 && !slices.ContainsFunc(state.shows, func(text string) bool { return !said.Says(named(text)) }), "%s", said.Output)
	})

	if command := p.follow(named(state.decision)); state.decide != nil {
		state.decide(p.situation)
	} else if state.decision != "" {
		p.run(command)
	}
	p.follow("")
	wantEqual(t, before, bystanders())
	left := claimsIn(c)
	for _, claim := range claims {
		if !slices.Contains(left, claim) && !strings.Contains(p.told, claim) {
			t.Errorf("claim %s went unannounced:\n%s", claim, p.told)
		}
	}
}
