package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster"
	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/kube"
	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
	"github.com/crd-lifeguard/crd-lifeguard/internal/progress"
)

// session is one run of a command.
type session struct {
	streams genericiooptions.IOStreams
	flags   *genericclioptions.ConfigFlags
	// serverNamespace is where lifeguard is installed, if it is.
	serverNamespace string
	output          string

	clients   *kube.Clients
	host      string
	namespace string
	// scope is the namespace if the user named one, and "" otherwise.
	scope string
	*printer
}

// run wraps a command so that it connects first. Help then needs no cluster.
func (s *session) run(command func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if err := s.connect(); err != nil {
			return err
		}
		s.destination = newDestination(cmd.Flags(), s.contextName(), s.host)
		ctx := cmd.Context()
		if newPrinter(s.streams.ErrOut).terminal {
			ctx = progress.To(ctx, s.streams.ErrOut)
		}
		return command(ctx, args)
	}
}

func (s *session) connect() error {
	switch s.output {
	case "":
		s.printer = newPrinter(s.streams.Out)
	case "json", "yaml":
		// Plans and progress must not get mixed into the document.
		s.printer = newPrinter(s.streams.ErrOut)
	default:
		return fmt.Errorf("--output is %q; it takes json or yaml", s.output)
	}
	rest, err := s.flags.ToRESTConfig()
	if err != nil {
		return err
	}
	s.namespace, _, err = s.flags.ToRawKubeConfigLoader().Namespace()
	if err != nil {
		return err
	}
	s.scope = ptr.Deref(s.flags.Namespace, "")
	s.host = rest.Host
	s.clients, err = kube.Connect(rest)
	return err
}

// contextName is empty inside a pod, where there is no kubeconfig.
func (s *session) contextName() string {
	file, _ := s.flags.ToRawKubeConfigLoader().RawConfig()
	return cmp.Or(ptr.Deref(s.flags.Context, ""), file.CurrentContext)
}

// emit prints a result as a document if one was asked for, and otherwise calls show.
func (s *session) emit(result any, show func()) error {
	var document []byte
	var err error
	switch s.output {
	case "json":
		document, err = json.MarshalIndent(result, "", "  ")
		document = append(document, '\n')
	case "yaml":
		document, err = yaml.Marshal(result)
	default:
		show()
		return nil
	}
	if err == nil {
		_, err = s.streams.Out.Write(document)
	}
	return err
}

func (s *session) reader() cluster.Reader { return cluster.Reader{Clients: s.clients} }

// serverConfig returns the server's configuration, or the default one if lifeguard is not installed. The plugin has its
// caller's rights, so apiGroups does not narrow it.
func (s *session) serverConfig(ctx context.Context) (*config.Config, error) {
	cfg, err := s.reader().Config(ctx, s.serverNamespace)
	if err != nil {
		return nil, err
	}
	return cfg.Everywhere(), nil
}

// serverRuns reports whether a replica holds the leader Lease.
func (s *session) serverRuns(ctx context.Context) (bool, error) {
	lease, err := s.clients.CoordinationV1().Leases(s.serverNamespace).Get(ctx, names.Product, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("looking for lifeguard's server: %w", err)
	}
	life := time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second
	return ptr.Deref(lease.Spec.HolderIdentity, "") != "" && lease.Spec.RenewTime != nil && time.Since(lease.Spec.RenewTime.Time) < life, nil
}

// complete offers the names that list returns for a command's first argument.
func (s *session) complete(list func(context.Context) ([]string, error)) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 || s.connect() != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		found, _ := list(cmd.Context())
		return found, cobra.ShellCompDirectiveNoFileComp
	}
}

func (s *session) crdNames(ctx context.Context) ([]string, error) {
	return kube.NewSource(s.clients.Metadata.Resource(kube.CRDResource), (*metav1.PartialObjectMetadata).GetName).List(ctx)
}
