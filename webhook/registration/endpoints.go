// Package registration tells the API server which requests to send to lifeguard. It renders the webhook
// configurations of the guard and of the fence, and keeps them current.
package registration

import (
	"fmt"

	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-lifeguard/crd-lifeguard/webhook/registration/inforce"
)

// Webhook names one of the guard's webhooks.
type Webhook string

// The guard's webhooks, each named after what it sees.
const (
	Records       Webhook = "records"
	OtherRecords  Webhook = "other-records"
	Upgrades      Webhook = "upgrades"
	Objects       Webhook = "objects"
	CRDs          Webhook = "crds"
	Hooks         Webhook = "hooks"
	Namespaces    Webhook = "namespaces"
	Owners        Webhook = "owners"
	ClaimedOwners Webhook = "claimed-owners"
	Parts         Webhook = "parts"
	Probe         Webhook = inforce.Webhook
)

// Path is where the webhook is served for the registration of a UID.
func (w Webhook) Path(uid types.UID) string { return fmt.Sprintf("/guard/%s/%s", uid, w) }

// The fence's endpoints. The probe's path goes on with a digest of the fence's rules, which it repeats
// in its refusal after ProbeAnswer.
const (
	FencePath   = "/fence"
	ProbePath   = "/fence-probe/"
	ProbeAnswer = "is fencing with rules "
)
