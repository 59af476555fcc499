package model

import "testing"

func TestIsFinalizerOf(t *testing.T) {
	for _, tc := range []struct {
		name, group string
		want        bool
	}{
		{"longhorn.io", "longhorn.io", true},
		{"finalizer.keda.sh", "keda.sh", true},
		{"finalizers.fluxcd.io", "source.toolkit.fluxcd.io", true},
		{"example.com/clean-up", "db.example.com", true},
		{"backup.example.com/copy", "db.example.com", false},
		{"notexample.com/x", "example.com", false},
		{"x-k8s.io/x", "cluster.x-k8s.io", false},
		{"io", "keda.io", false},
		{"customresourcecleanup.apiextensions.k8s.io", "apiextensions.k8s.io", false},
	} {
		if got := IsFinalizerOf(tc.name, tc.group); got != tc.want {
			t.Errorf("%+v: got %t", tc, got)
		}
	}
}
