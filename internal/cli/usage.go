package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// globalFlags leaves out kubectl's two dozen connection flags, which would bury each command's own.
const globalFlags = `  -n, --namespace string             The namespace to work in
  -o, --output string                Output format: json or yaml
      --lifeguard-namespace string   The server's (default "crd-lifeguard")
  and kubectl's own, such as --kubeconfig, --context and --as`

// printUsage writes the end of a command's help. A template would keep the linker from dropping any unused method,
// which are a third of the program.
func printUsage(cmd *cobra.Command) error {
	var sections []string
	add := func(title, body string) {
		if body != "" {
			sections = append(sections, title+":\n"+strings.TrimRight(body, "\n"))
		}
	}
	var commands strings.Builder
	for _, child := range cmd.Commands() {
		if !child.Hidden {
			fmt.Fprintf(&commands, "  %-*s %s\n", child.NamePadding(), child.Name(), child.Short)
		}
	}
	usage := cmd.UseLine()
	if cmd.HasAvailableSubCommands() {
		usage = cmd.CommandPath() + " [command]"
	}
	add("Usage", "  "+usage)
	add("Examples", cmd.Example)
	add("Available Commands", commands.String())
	if cmd.HasParent() {
		add("Flags", cmd.LocalFlags().FlagUsagesWrapped(80))
		add("Global Flags", globalFlags)
	} else {
		add("Flags", "  -v, --version                      Print the version\n"+globalFlags)
	}
	if cmd.HasAvailableSubCommands() {
		sections = append(sections, fmt.Sprintf(`Use "%s --help" for more information about a command.`, usage))
	}
	_, err := fmt.Fprintln(cmd.OutOrStderr(), strings.Join(sections, "\n\n"))
	return err
}
