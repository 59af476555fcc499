package cluster

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/owner"
)

// newWorkload summarises a workload and its pods' template.
func newWorkload(kind string, metadata *metav1.ObjectMeta, pod *corev1.PodTemplateSpec, wantsPod bool) model.Workload {
	workload := model.Workload{
		Kind:           kind,
		Namespace:      metadata.Namespace,
		Name:           metadata.Name,
		ServiceAccount: cmp.Or(pod.Spec.ServiceAccountName, "default"),
		Running:        wantsPod && metadata.DeletionTimestamp == nil,
		PodLabels:      pod.Labels,
		Program:        programOf(pod.Spec.Containers),
	}
	workload.Ties = owner.TiesOf(workload.Ref().GroupKind, metadata)
	for _, container := range pod.Spec.Containers {
		parts := strings.Split(repositoryOf(container.Image), "/")
		workload.ImageNames = append(workload.ImageNames, parts[max(len(parts)-2, 0):]...)
	}
	var mounted mounts
	mounted.addPod(&pod.Spec)
	workload.ConfigMaps = mounted.configMaps
	workload.Secrets = mounted.secrets
	return workload
}

// programOf is a digest, since arguments can be long, and can hold secrets.
func programOf(containers []corev1.Container) string {
	digest := sha256.New()
	for _, container := range containers {
		_, _ = fmt.Fprintf(digest, "%q%q%q", repositoryOf(container.Image), container.Command, container.Args)
	}
	return string(digest.Sum(nil)[:12])
}

// repositoryOf is an image without its tag and digest.
func repositoryOf(image string) string {
	repository, _, _ := strings.Cut(image, "@")
	if tag := strings.LastIndex(repository, ":"); tag > strings.LastIndex(repository, "/") {
		return repository[:tag]
	}
	return repository
}

// mounts are the ConfigMaps and Secrets that a pod names.
type mounts struct{ configMaps, secrets []string }

func (m *mounts) addPod(pod *corev1.PodSpec) {
	for _, secret := range pod.ImagePullSecrets {
		m.secrets = append(m.secrets, secret.Name)
	}
	for _, volume := range pod.Volumes {
		m.addVolume(volume)
	}
	for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		m.addEnvironment(container)
	}
}

func (m *mounts) addVolume(volume corev1.Volume) {
	switch {
	case volume.ConfigMap != nil:
		m.configMaps = append(m.configMaps, volume.ConfigMap.Name)
	case volume.Secret != nil:
		m.secrets = append(m.secrets, volume.Secret.SecretName)
	case volume.Projected != nil:
		for _, source := range volume.Projected.Sources {
			if source.ConfigMap != nil {
				m.configMaps = append(m.configMaps, source.ConfigMap.Name)
			}
			if source.Secret != nil {
				m.secrets = append(m.secrets, source.Secret.Name)
			}
		}
	}
}

func (m *mounts) addEnvironment(container corev1.Container) {
	for _, source := range container.EnvFrom {
		if source.ConfigMapRef != nil {
			m.configMaps = append(m.configMaps, source.ConfigMapRef.Name)
		}
		if source.SecretRef != nil {
			m.secrets = append(m.secrets, source.SecretRef.Name)
		}
	}
	for _, variable := range container.Env {
		source := ptr.Deref(variable.ValueFrom, corev1.EnvVarSource{})
		if source.ConfigMapKeyRef != nil {
			m.configMaps = append(m.configMaps, source.ConfigMapKeyRef.Name)
		}
		if source.SecretKeyRef != nil {
			m.secrets = append(m.secrets, source.SecretKeyRef.Name)
		}
	}
}
