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

func TestSharesDomain(t *testing.T) {
	for _, tc := range []struct {
		name, group string
		want        bool
	}{
		{"service.k8s.aws/resources", "elbv2.k8s.aws", true},
		{"controller.cattle.io/namespace-auth", "management.cattle.io", true},
		{"tailscale.com/finalizer", "tailscale.com", true},
		{"other.co.uk/x", "widgets.acme.co.uk", false},
		{"notexample.com/x", "example.com", false},
		{"kueue.x-k8s.io/managed", "kueue.x-k8s.io", true},
		{"kueue.x-k8s.io/managed", "jobset.x-k8s.io", false},
		{"a.snapshot.storage.k8s.io/x", "snapshot.storage.k8s.io", false},
		{ClaimProtection, "kubernetes.io", false},
	} {
		if got := SharesDomain(tc.name, tc.group); got != tc.want {
			t.Errorf("%+v: got %t", tc, got)
		}
	}
}

func TestIsNamedAfter(t *testing.T) {
	workload := []string{"tunnel-controller-manager", "", "ingress", "io"}
	for name, want := range map[string]bool{
		"tunnel.vendor.io/x": true, "vendor.io/tunnel-operator": true, "tunnel": true,
		"tunnels.vendor.io/x": false, "ingress.vendor.io/x": false, "vendor.io": false, "vendor.io/": false,
	} {
		if got := IsNamedAfter(name, workload); got != want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
