package removal

import "time"

const (
	// Margin is what a webhook's time-out has beyond verdictTimeout, for the work that follows a verdict.
	Margin = 5 * time.Second
	// HoldLife is how long a hold lasts after the refusal. clusterctl retries a refused delete for four minutes, and
	// Helm's --wait waits for five.
	HoldLife = 10 * time.Minute
	// helmReleaseHoldLife outlasts the 15 minutes between Flux's retries, so that a retry during an outage is held too.
	helmReleaseHoldLife = 2 * HoldLife
	// inUse is how long after its last write of the record Helm is taken to be sending its deletes.
	inUse = HoldLife / 10
	// PassLife is how long an allowed removal has to finish. Argo CD waits for each wave of deletions.
	PassLife = time.Hour
)

// Budget divides the time that the API server waits for an answer.
type Budget struct {
	// HoldAt is when a verdict that is still open gets a hold, so that a late refusal has one in force.
	HoldAt time.Time
	// JudgeBy ends the verdict and the wait for its snapshot.
	JudgeBy time.Time
	// AnswerBy leaves the answer time to reach the API server.
	AnswerBy time.Time
}

// NewBudget divides the time between a request's arrival and its deadline. If the remover's own time-out makes that
// less than verdictTimeout and the Margin, every part shrinks in proportion.
func NewBudget(arrived, deadline time.Time, verdictTimeout time.Duration) Budget {
	whole := verdictTimeout + Margin
	scale := min(1, float64(deadline.Sub(arrived))/float64(whole))
	at := func(offset time.Duration) time.Time { return arrived.Add(time.Duration(scale * float64(offset))) }
	return Budget{HoldAt: at(whole / 3), JudgeBy: at(verdictTimeout), AnswerBy: at(whole - Margin/5)}
}
