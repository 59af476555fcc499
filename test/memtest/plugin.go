package memtest

import (
	"cmp"
	"io"
	"os"
	"path/filepath"
	"strings"

	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/rest"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cli"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

// kubeconfig keeps the plugin from reading the user's. The plugin's connection is replaced, so its server is never dialled.
const kubeconfig = `{apiVersion: v1, kind: Config, current-context: test,
  clusters: [{name: test, cluster: {server: "http://memory.invalid"}}], contexts: [{name: test, context: {cluster: test}}]}`

// Plugin runs kubectl lifeguard in this process.
func (c *Cluster) Plugin(args ...string) harness.Result {
	c.Helper()
	home := c.TempDir()
	flags := genericclioptions.NewConfigFlags(true)
	flags.KubeConfig = new(filepath.Join(home, "kubeconfig"))
	flags.CacheDir = &home
	flags.WrapConfigFn = func(asked *rest.Config) *rest.Config {
		return c.As(cmp.Or(asked.Impersonate.UserName, c.user)).Connection()
	}
	harness.Check(c, os.WriteFile(*flags.KubeConfig, []byte(kubeconfig), 0o600))
	original, err := os.Getwd()
	harness.Check(c, err)
	harness.Check(c, os.Chdir(c.Dir))
	// The harness finds the chart from the working folder.
	defer func() { harness.Check(c, os.Chdir(original)) }()

	out := c.newTerminal("kubectl lifeguard", args...)
	var stdout strings.Builder
	streams := genericiooptions.IOStreams{In: strings.NewReader(c.stdin), Out: io.MultiWriter(out, &stdout), ErrOut: out}
	out.code = cli.Run(c.Context(), streams, flags, append([]string{"kubectl-lifeguard"}, args...))
	result := out.result()
	result.Stdout = stdout.String()
	return result
}
