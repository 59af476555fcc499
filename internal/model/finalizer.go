package model

import (
	"slices"
	"strings"
	"time"

	"golang.org/x/net/publicsuffix"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-api/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Kubernetes' own finalizers on built-in objects.
const (
	ClaimProtection     = "kubernetes.io/pvc-protection"
	VolumeProtection    = "kubernetes.io/pv-protection"
	VolumeDeletion      = "kubernetes.io/pv-controller"
	LoadBalancerCleanup = "service.kubernetes.io/load-balancer-cleanup"
	JobTracking         = "batch.kubernetes.io/job-tracking"
)

// kubernetesFinalizers lacks "kubernetes", which Kubernetes removes only from a Namespace's spec.
var kubernetesFinalizers = []string{
	metav1.FinalizerDeleteDependents, metav1.FinalizerOrphanDependents, apiextensionsv1.CustomResourceCleanupFinalizer,
	ClaimProtection, VolumeProtection, VolumeDeletion, LoadBalancerCleanup, JobTracking,
	"kubernetes.io/vac-protection", "networking.k8s.io/service-cidr-finalizer", "resource.kubernetes.io/delete-protection",
}

// IsControllerFinalizer reports whether a finalizer waits for a controller outside Kubernetes itself.
func IsControllerFinalizer(name string) bool { return !slices.Contains(kubernetesFinalizers, name) }

// IsCollectorFinalizer reports whether a finalizer is the garbage collector's.
func IsCollectorFinalizer(name string) bool {
	return name == metav1.FinalizerDeleteDependents || name == metav1.FinalizerOrphanDependents
}

// ControllerFinalizers returns the finalizers of an object that wait for a controller.
func ControllerFinalizers(object metav1.Object) []string {
	var finalizers []string
	for _, name := range object.GetFinalizers() {
		if IsControllerFinalizer(name) {
			finalizers = append(finalizers, name)
		}
	}
	return finalizers
}

// IsOverdue reports whether a deletion has waited for too long to be simply under way.
func IsOverdue(deletedAt, now time.Time) bool { return now.Sub(deletedAt) > Patience }

// Patience is how long that is.
const Patience = time.Minute

// sharedDomains have the API groups of many unrelated projects below them.
var sharedDomains = []string{"k8s.io", "x-k8s.io", "kubernetes.io"}

// domainOf is the domain of a finalizer's name.
func domainOf(name string) string {
	domain, _, _ := strings.Cut(name, "/")
	return strings.TrimPrefix(strings.TrimPrefix(domain, "finalizers."), "finalizer.")
}

// IsFinalizerOf reports whether the name of a finalizer on a custom resource marks it as belonging to the operator
// of an API group: its domain is the group, one below it, or one above it. Nothing else says whose it is.
func IsFinalizerOf(name, group string) bool {
	domain := domainOf(name)
	shared := slices.Contains(sharedDomains, domain) || !strings.Contains(domain, ".")
	return IsControllerFinalizer(name) && (strings.HasSuffix("."+domain, "."+group) || !shared && strings.HasSuffix(group, "."+domain))
}

// SharesDomain is IsFinalizerOf for a built-in object, on which operators name their finalizers more freely.
// The registrable domain is enough, unless unrelated projects share that.
func SharesDomain(name, group string) bool {
	if !IsControllerFinalizer(name) {
		return false
	}
	domain := domainOf(name)
	registrable, err := publicsuffix.EffectiveTLDPlusOne(group)
	if err != nil || slices.Contains(sharedDomains, registrable) {
		return domain == group
	}
	return strings.HasSuffix("."+domain, "."+registrable)
}

// IsInSharedDomain reports whether a finalizer is named under one of Kubernetes' domains, as those of cloud
// providers are.
func IsInSharedDomain(name string) bool {
	return slices.ContainsFunc(sharedDomains, func(shared string) bool { return strings.HasSuffix("."+domainOf(name), "."+shared) })
}

// IsStorageDrivers reports whether a finalizer is one that the sidecars of every CSI driver set.
func IsStorageDrivers(name string) bool {
	domain := domainOf(name)
	return domain == "external-attacher" || strings.HasSuffix(domain, ".volume.kubernetes.io") || strings.HasSuffix(domain, ".storage.kubernetes.io")
}

// SpecFinalizers are those in a Namespace's spec that are not Kubernetes' own.
func SpecFinalizers(namespace *corev1.Namespace) []string {
	var others []string
	for _, name := range namespace.Spec.Finalizers {
		if name != corev1.FinalizerKubernetes {
			others = append(others, string(name))
		}
	}
	return others
}

// commonWords are in the names of finalizers and workloads that have nothing to do with each other.
var commonWords = []string{
	"app", "apps", "cleanup", "cluster", "controller", "finalizer", "finalizers", "ingress", "k8s", "kubernetes", "manager",
	"namespace", "networking", "node", "operator", "protection", "resources", "service", "storage", "volume",
}

// IsNamedAfter reports whether a finalizer bears one of a workload's names, as a whole label of its domain or
// as its path.
func IsNamedAfter(name string, workloadNames []string) bool {
	domain, path, _ := strings.Cut(name, "/")
	words := strings.Split(domain, ".")
	if len(words) > 1 {
		// The top-level domain says nothing.
		words = words[:len(words)-1]
	}
	return IsControllerFinalizer(name) && slices.ContainsFunc(append(words, path), func(word string) bool {
		word = stem(word)
		return word != "" && !slices.Contains(commonWords, word) && slices.ContainsFunc(workloadNames, func(own string) bool { return stem(own) == word })
	})
}

// stem is a name without the endings that only say that it is a controller.
func stem(name string) string {
	for _, ending := range []string{"-manager", "-controller", "-operator"} {
		name = strings.TrimSuffix(name, ending)
	}
	return name
}
