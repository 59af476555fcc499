package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/crd-lifeguard/crd-lifeguard/internal/cli/doctor"
	"github.com/crd-lifeguard/crd-lifeguard/internal/config"
	"github.com/crd-lifeguard/crd-lifeguard/internal/model"
	"github.com/crd-lifeguard/crd-lifeguard/internal/text"
)

func (s *session) doctorCommand() *cobra.Command {
	var patience time.Duration
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Show what is stuck, why, and the command that fixes it",
		Long: `Examine every kind in the cluster, and trace each problem from cause to effect.
It changes nothing, and needs no lifeguard server.

Exits with 0 if all is fine, 1 for a problem, and 2 if something could not be
observed.`,
		Example: "  kubectl lifeguard doctor\n  kubectl lifeguard doctor -o json",
		Args:    cobra.NoArgs,
		RunE: s.run(func(ctx context.Context, _ []string) error {
			cfg, err := s.serverConfig(ctx)
			if err != nil {
				// It only corrects which workload is an operator, and doctor must work with few rights.
				cfg = config.Default()
			}
			report := doctor.Examine(ctx, s.reader(), doctor.Options{Config: cfg, ServerNamespace: s.serverNamespace, Patience: patience})
			if s.output != "" {
				report.RewriteCommands(s.point)
			}
			if err := s.emit(report, func() { s.showReport(report) }); err != nil {
				return err
			}
			return exitFor(report.State)
		}),
	}
	cmd.Flags().DurationVar(&patience, "stuck-after", model.Patience, "How long a deletion may take before it counts as stuck")
	return cmd
}

func (s *session) showReport(report *doctor.Report) {
	problems := 0
	unobserved := 0
	for _, finding := range report.Findings {
		if finding.State == model.Unobserved {
			unobserved++
		} else if !finding.Latent {
			problems++
		}
		s.showFinding(finding)
		s.blank()
	}
	switch {
	case unobserved > 0:
		s.say("Found %s, but could not examine %s. There may be more.", text.Count(problems, "problem"), text.Count(unobserved, "part"))
	case problems > 0:
		s.say("Found %s.", text.Count(problems, "problem"))
	default:
		s.wrap(green, "✓ ", "  ", "Healthy: nothing is stuck among "+text.Count(report.Kinds, "kind")+", the admission webhooks and the Helm releases.")
	}
}

func (s *session) showFinding(finding *doctor.Finding) {
	switch {
	case finding.State == model.Unobserved:
		s.wrap(yellow, "? ", "  ", finding.Text+": "+finding.Reason)
	case finding.Latent:
		s.wrap(yellow, "- ", "  ", finding.Text)
	default:
		s.wrap(red, "✗ ", "  ", finding.Text)
	}
	s.showTree("  ", finding.Effects)
	for i, fix := range finding.Fixes {
		if i > 0 && fix.Purpose == finding.Fixes[i-1].Purpose {
			s.command("    ", fix.Command)
		} else {
			s.advise("  ", fix.Purpose, fix.Command)
		}
	}
}

func (s *session) showTree(indent string, nodes []doctor.Node) {
	for i, node := range nodes {
		branch := "├─ "
		below := "│  "
		if i == len(nodes)-1 {
			branch = "└─ "
			below = "   "
		}
		s.wrap("", indent+branch, indent+below, node.Text)
		s.showTree(indent+below, node.Effects)
	}
}
