package cluster

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

func TestAProgramIsItsRepositoriesAndArguments(t *testing.T) {
	program := func(image string, args ...string) string {
		return programOf([]corev1.Container{{Image: image, Args: args}})
	}
	base := program("registry:5000/operator:1", "--a")
	for other, same := range map[string]bool{
		program("registry:5000/operator:2@sha256:0", "--a"): true,
		program("registry:5000/operator", "--b"):            false,
		program("registry:5000/other", "--a"):               false,
		program("registry:6000/operator", "--a"):            false,
	} {
		if (other == base) != same {
			t.Errorf("%x and %x are the same: %t", base, other, !same)
		}
	}
}

func TestAllThatAPodMountsIsFound(t *testing.T) {
	var pod corev1.PodTemplateSpec
	err := yaml.Unmarshal([]byte(`spec:
  imagePullSecrets: [{name: s1}]
  volumes: [{configMap: {name: c1}}, {secret: {secretName: s2}}, {projected: {sources: [{configMap: {name: c2}}, {secret: {name: s3}}]}}, {emptyDir: {}}]
  initContainers: [{envFrom: [{configMapRef: {name: c3}}, {secretRef: {name: s4}}]}]
  containers: [{env: [{value: plain}, {valueFrom: {configMapKeyRef: {name: c4}}}, {valueFrom: {secretKeyRef: {name: s5}}}]}]
`), &pod)
	workload := newWorkload("Deployment", &metav1.ObjectMeta{}, &pod, true)
	if got := fmt.Sprint(workload.ConfigMaps, workload.Secrets); got != "[c1 c2 c3 c4] [s1 s2 s3 s4 s5]" || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
}
