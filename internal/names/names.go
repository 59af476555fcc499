// Package names holds the names that the server, the plugin and the chart agree on.
package names

// Objects that the chart ships. There is one lifeguard per cluster, so they are fixed.
const (
	// Product names the Service, the ServiceAccount, the Lease, the configuration, the guard's
	// registration, the admission policy and its binding. It is also lifeguard's field manager.
	Product = "crd-lifeguard"
	// Fence is the registration of the write fence.
	Fence = Product + "-fence"
	// Canary is an empty webhook configuration. A dry-run delete of it shows which policy is in force.
	Canary = Product + "-canary"
	// Holds is the ConfigMap in which the replicas share holds and passes.
	Holds = Product + "-holds"
)

// Refusal is in the message of every request that the guard refuses.
const Refusal = Product + " refused to "

// OffSwitch is the command that switches the guard off, whether or not the server runs.
const OffSwitch = "kubectl delete validatingwebhookconfiguration,validatingadmissionpolicybinding " + Product

// Prefix starts every annotation and label of lifeguard's.
const Prefix = "crd-lifeguard.io/"

// Annotations that users set.
const (
	AllowDelete = "crd-lifeguard.io/allow-delete"
	Adopt       = "crd-lifeguard.io/adopt"
	Protect     = "crd-lifeguard.io/protect"
	Rotate      = "crd-lifeguard.io/rotate"
)

// Annotations and labels that lifeguard sets.
const (
	Adoption = "crd-lifeguard.io/adoption"
	Original = "crd-lifeguard.io/original"
	// Rescue asks the server to convert for a CRD, for as long as the plugin keeps changing its value.
	Rescue   = "crd-lifeguard.io/rescue"
	Retired  = "crd-lifeguard.io/retired"
	Format   = "crd-lifeguard.io/format"
	Snapshot = "crd-lifeguard.io/snapshot"
	// Probe labels the dry run that shows whether the guard is in force.
	Probe = "crd-lifeguard.io/probe"
	// OptionalKinds, on the configuration, names those of the chart's optional objects that it has rendered.
	OptionalKinds = "crd-lifeguard.io/optional-kinds"
)

// User is the name under which the server, installed in namespace, calls the API server.
func User(namespace string) string {
	return "system:serviceaccount:" + namespace + ":" + Product
}
