// Package cli is the commands of the kubectl plugin, one to a file.
package cli

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/version"
)

const serverNamespaceFlag = "lifeguard-namespace"

// exit ends a command that has already said why.
type exit int

const (
	exitProblem exit = 1
	exitUnknown exit = 2
)

func (e exit) Error() string { return fmt.Sprintf("exit code %d", int(e)) }

// exitFor maps "is there a problem?" to the exit code.
func exitFor(problem model.State) error {
	switch problem {
	case model.Present:
		return exitProblem
	case model.Unobserved:
		return exitUnknown
	default:
		return nil
	}
}

// Main runs the plugin and returns its exit code.
func Main(ctx context.Context, streams genericiooptions.IOStreams, args []string) int {
	return Run(ctx, streams, genericclioptions.NewConfigFlags(true), args)
}

// Run is Main with the caller's defaults for the connection flags, which decide the cluster that the plugin reaches.
func Run(ctx context.Context, streams genericiooptions.IOStreams, flags *genericclioptions.ConfigFlags, args []string) int {
	s := &session{streams: streams, flags: flags}
	root := &cobra.Command{
		Use:         "lifeguard",
		Annotations: map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl lifeguard"},
		Short:       "Say what is stuck and why, and clean it up with a way back",
		Example: `  # Is the guard in force, and what does it guard?
  kubectl lifeguard status

  # What is stuck in this cluster, and what fixes it?
  kubectl lifeguard doctor

  # Would it be safe to uninstall this release?
  kubectl lifeguard check policy-controller -n cosign-system`,
		Version: version.String(), SilenceUsage: true, SilenceErrors: true,
	}
	s.flags.AddFlags(root.PersistentFlags())
	root.PersistentFlags().StringVar(&s.serverNamespace, serverNamespaceFlag, names.Product, "The namespace of lifeguard's server, if it is installed")
	root.PersistentFlags().StringVarP(&s.output, "output", "o", "", "Output format: json or yaml")
	_ = root.RegisterFlagCompletionFunc("output", cobra.FixedCompletions([]string{"json", "yaml"}, cobra.ShellCompDirectiveNoFileComp))
	root.AddCommand(
		s.statusCommand(), s.doctorCommand(), s.checkCommand(), s.backupCommand(), s.drainCommand(),
		s.rescueCommand(), s.handBackCommand(), s.restoreCommand(), s.pruneCommand(),
	)
	root.SetUsageFunc(printUsage)
	root.SetIn(streams.In)
	root.SetOut(streams.Out)
	root.SetErr(streams.ErrOut)
	// kubectl completes a plugin's arguments by running a program of this name.
	root.SetArgs(args[1:])
	if strings.HasPrefix(filepath.Base(args[0]), "kubectl_complete-") {
		root.SetArgs(append([]string{cobra.ShellCompRequestCmd}, args[1:]...))
	}

	var code exit
	switch err := root.ExecuteContext(ctx); {
	case ctx.Err() != nil:
		_, _ = fmt.Fprintln(streams.ErrOut, "Interrupted. It is safe to run the command again.")
		return int(exitUnknown)
	case err == nil || errors.As(err, &code):
		return int(code)
	default:
		newPrinter(streams.ErrOut).say("error: %v", err)
		if s.printer == nil {
			_, _ = fmt.Fprintln(streams.ErrOut, "Add --help for the usage and examples.")
		}
		return int(exitUnknown)
	}
}
