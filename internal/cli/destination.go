package cli

import (
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

// destination is the cluster that the plugin was pointed at. Every command that the plugin prints is pointed at it too,
// or pasting one would act on the current context.
type destination struct {
	// title names the cluster in a plan.
	title string
	// These are the flags to add for each program. Credentials are never printed.
	kubectl, plugin, helm []string
}

// newDestination takes the flags that the user has given, the name of the context, and the API server's address.
func newDestination(flags *pflag.FlagSet, context, host string) destination {
	d := destination{title: host}
	if context != "" {
		d.title = "context " + context + " (" + host + ")"
	}
	given := func(name, as string) []string {
		if !flags.Changed(name) {
			return nil
		}
		return []string{"--" + as + "=" + flags.Lookup(name).Value.String()}
	}
	for _, name := range []string{"kubeconfig", "context", "cluster", "server", "user", "as"} {
		d.kubectl = append(d.kubectl, given(name, name)...)
	}
	d.plugin = given(serverNamespaceFlag, serverNamespaceFlag)
	d.helm = slices.Concat(given("kubeconfig", "kubeconfig"), given("context", "kube-context"), given("as", "kube-as-user"))
	if flags.Changed("cluster") || flags.Changed("server") {
		d.helm = append(d.helm, "--kube-apiserver="+host)
	}
	return d
}

// point adds the flags to a command.
func (d destination) point(command string) string {
	var flags []string
	switch {
	case strings.HasPrefix(command, "kubectl lifeguard "):
		flags = slices.Concat(d.kubectl, d.plugin)
	case strings.HasPrefix(command, "kubectl "):
		flags = d.kubectl
	case strings.HasPrefix(command, "helm "):
		flags = d.helm
	}
	return strings.TrimSpace(command + " " + text.Command(flags...))
}

// lines gives each advice on a line, for a document.
func (d destination) lines(all []text.Advice) []string {
	all = slices.Clone(all)
	for i := range all {
		all[i].Command = d.point(all[i].Command)
	}
	return text.Lines(all)
}
