package argocd

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestWhichDeletionsLookLikeAPrune(t *testing.T) {
	foreground := new(metav1.DeletePropagationForeground)
	for name, tc := range map[string]struct {
		policy      *metav1.DeletionPropagation
		annotations map[string]string
		want        bool
	}{
		"in the foreground":    {foreground, nil, true},
		"a forced replacement": {new(metav1.DeletePropagationBackground), nil, false},
		"without a policy":     {nil, nil, false},
		"a hook":               {foreground, map[string]string{"argocd.argoproj.io/hook": "PreSync"}, false},
		"a chart's hook":       {foreground, map[string]string{"helm.sh/hook": "post-install"}, false},
	} {
		if got := LooksLikePrune(&metav1.ObjectMeta{Annotations: tc.annotations}, metav1.DeleteOptions{PropagationPolicy: tc.policy}); got != tc.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
