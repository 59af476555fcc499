package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/client-go/rest"

	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
)

// Cluster runs commands against a test cluster. It never reads the user's kubeconfig.
type Cluster struct {
	T
	Tools      Tools
	Dir        string
	Kubeconfig string
	Rest       *rest.Config
	Clients    *kube.Clients

	plane *controlPlane
	helm  Helm
	env   []string
	stdin string
	cwd   string
}

// Helm is a version of Helm.
type Helm string

// The Helm versions. Helm 4 is the default.
const (
	// Helm39 goes on after a failed delete. Terraform's provider embeds it before 2.9. It needs micromamba.
	Helm39 Helm = "helm39"
	Helm3  Helm = "helm3"
	Helm4  Helm = "helm4"
)

// For returns the cluster, reporting to another test.
func (c Cluster) For(t T) *Cluster {
	c.T = t
	return &c
}

// Using returns the cluster with another version of Helm.
func (c Cluster) Using(helm Helm) *Cluster {
	c.helm = helm
	return &c
}

// WithEnv returns the cluster with more environment for its commands.
func (c Cluster) WithEnv(env ...string) *Cluster {
	c.env = slices.Concat(c.env, env)
	return &c
}

// WithInput returns the cluster with standard input for its commands.
func (c Cluster) WithInput(stdin string) *Cluster {
	c.stdin = stdin
	return &c
}

// In returns the cluster with a working folder for its commands.
func (c Cluster) In(dir string) *Cluster {
	c.cwd = dir
	return &c
}

// Command prepares a program to run against the cluster, in a clean environment.
func (c *Cluster) Command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	path := strings.Join([]string{Path("bin"), c.Tools.Bin, os.Getenv("PATH")}, string(os.PathListSeparator))
	cmd.Env = append([]string{"PATH=" + path, "HOME=" + c.Dir, "KUBECONFIG=" + c.Kubeconfig}, c.env...)
	cmd.Dir = c.cwd
	cmd.Stdin = strings.NewReader(c.stdin)
	if c.cwd == "" {
		cmd.Dir = c.Dir
	}
	return cmd
}

// Kubectl runs kubectl.
func (c *Cluster) Kubectl(args ...string) Result {
	c.Helper()
	return Run(c, c.Command(filepath.Join(c.Tools.Bin, "kubectl"), args...))
}

// Helm runs helm.
func (c *Cluster) Helm(args ...string) Result {
	c.Helper()
	program := filepath.Join(c.Tools.Bin, "helm")
	switch c.helm {
	case Helm39:
		program = condaHelm39(c)
	case Helm3:
		program = c.Tools.Helm3
	case Helm4:
	}
	return Run(c, c.Command(program, args...))
}

// Plugin runs kubectl lifeguard.
func (c *Cluster) Plugin(args ...string) Result {
	c.Helper()
	return Run(c, c.Command(Program(c, "kubectl-lifeguard"), args...))
}

// Apply applies manifests, and requires success.
func (c *Cluster) Apply(manifests string, args ...string) {
	c.Helper()
	c.WithInput(manifests).Kubectl(append([]string{"apply", "--server-side", "--validate=false", "-f", "-"}, args...)...).OK()
}
