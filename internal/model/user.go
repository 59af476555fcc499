package model

import (
	"slices"
	"strings"

	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"
)

const garbageCollector = "generic-garbage-collector"

// builtInControllers are exempt from the guard. They delete objects that inherit Helm's marks, and must work in an outage.
// They are named one by one because Helm controllers run in kube-system too.
var builtInControllers = []string{
	garbageCollector, "namespace-controller", "deployment-controller", "replicaset-controller",
	"replication-controller", "statefulset-controller", "daemon-set-controller", "job-controller",
	"cronjob-controller", "ttl-after-finished-controller", "pod-garbage-collector", "node-controller",
	"persistent-volume-binder", "endpoint-controller", "endpointslice-controller",
}

// KubernetesUsers are those controllers, and Kubernetes' other components.
var KubernetesUsers = func() []string {
	users := []string{user.KubeControllerManager, user.KubeScheduler, user.APIServerUser}
	for _, controller := range builtInControllers {
		users = append(users, serviceaccount.MakeUsername("kube-system", controller))
	}
	return users
}()

// IsKubernetes reports whether a user is one of Kubernetes' own components.
func IsKubernetes(name string) bool { return slices.Contains(KubernetesUsers, name) }

// IsServiceAccount reports whether a user is a program in the cluster.
func IsServiceAccount(name string) bool {
	return strings.HasPrefix(name, serviceaccount.ServiceAccountUsernamePrefix)
}

// IsController reports whether a user may be carrying out a removal that someone else began.
func IsController(name string) bool {
	return IsServiceAccount(name) || name == user.KubeControllerManager
}

// IsGarbageCollector reports whether a user is the garbage collector. It acts under the controller manager's own name
// unless that runs with --use-service-account-credentials.
func IsGarbageCollector(name string) bool {
	return name == serviceaccount.MakeUsername("kube-system", garbageCollector) || name == user.KubeControllerManager
}
