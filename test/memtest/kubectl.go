package memtest

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

// kubectlFlags are the flags that the stand-in for kubectl knows.
type kubectlFlags struct {
	namespace, selector, cascade, dryRun string
	patch, patchType, subresource        string
	now                                  bool
}

// target is one object that a command names.
type target struct {
	client dynamic.ResourceInterface
	name   string
}

// Kubectl stands in for the commands that lifeguard's messages advise: delete, annotate, label and patch.
// A delete does not wait for the object to be gone.
func (c *Cluster) Kubectl(args ...string) harness.Result {
	c.Helper()
	var flags kubectlFlags
	set := pflag.NewFlagSet("kubectl", pflag.ContinueOnError)
	set.StringVarP(&flags.namespace, "namespace", "n", metav1.NamespaceDefault, "")
	set.StringVarP(&flags.selector, "selector", "l", "", "")
	set.StringVar(&flags.cascade, "cascade", "background", "")
	set.StringVar(&flags.dryRun, "dry-run", "", "")
	set.StringVarP(&flags.patch, "patch", "p", "", "")
	set.StringVar(&flags.patchType, "type", "merge", "")
	set.StringVar(&flags.subresource, "subresource", "", "")
	set.BoolVar(&flags.now, "now", false, "")
	set.Bool("overwrite", true, "")
	harness.Check(c, set.Parse(args))

	out := c.newTerminal("kubectl", args...)
	verb := set.Arg(0)
	names, changes := splitChanges(set.Args()[1:])
	for _, each := range c.targets(out.client, flags, names) {
		switch verb {
		case "delete":
			out.report(each.client.Delete(c.Context(), each.name, flags.deleteOptions()))
		case "annotate":
			out.report(c.patch(each, flags, metadataPatch("annotations", changes)))
		case "label":
			out.report(c.patch(each, flags, metadataPatch("labels", changes)))
		case "patch":
			out.report(c.patch(each, flags, flags.patch))
		default:
			c.Fatalf("the stand-in for kubectl has no command %q", verb)
		}
	}
	return out.result()
}

// DeleteAll stands in for kubectl delete -f --ignore-not-found: it deletes in order, and goes on after a refusal.
func (c *Cluster) DeleteAll(manifests ...string) harness.Result {
	c.Helper()
	out := c.newTerminal("kubectl", "delete", "-f", "-")
	for _, object := range c.Parse(manifests...) {
		out.report(c.remove(out.client, object, metav1.NamespaceDefault))
	}
	return out.result()
}

// splitChanges tells the names of objects from the arguments KEY=VALUE and KEY-.
func splitChanges(args []string) (names, changes []string) {
	for _, arg := range args {
		if strings.Contains(arg, "=") || strings.HasSuffix(arg, "-") {
			changes = append(changes, arg)
		} else {
			names = append(names, arg)
		}
	}
	return names, changes
}

// targets takes "RESOURCE/NAME...", "RESOURCE,... NAME..." or a RESOURCE with a selector.
func (c *Cluster) targets(client dynamic.Interface, flags kubectlFlags, args []string) []target {
	c.Helper()
	clientOf := func(typed string) dynamic.ResourceInterface {
		kind, err := c.resourceNamed(typed)
		harness.Check(c, err)
		return kind.in(client, flags.namespace)
	}
	var all []target
	switch {
	case flags.selector != "":
		list, err := clientOf(args[0]).List(c.Context(), metav1.ListOptions{LabelSelector: flags.selector})
		harness.Check(c, err)
		for _, object := range list.Items {
			all = append(all, target{clientOf(args[0]), object.GetName()})
		}
	case strings.Contains(args[0], "/"):
		for _, arg := range args {
			typed, name, _ := strings.Cut(arg, "/")
			all = append(all, target{clientOf(typed), name})
		}
	default:
		for typed := range strings.SplitSeq(args[0], ",") {
			for _, name := range args[1:] {
				all = append(all, target{clientOf(typed), name})
			}
		}
	}
	harness.Check(c, harness.Unless(len(all) > 0, "%q names no object", args))
	return all
}

func (f kubectlFlags) dryRuns() []string {
	if f.dryRun == "" {
		return nil
	}
	return []string{metav1.DryRunAll}
}

func (f kubectlFlags) deleteOptions() metav1.DeleteOptions {
	policy := metav1.DeletionPropagation(strings.ToUpper(f.cascade[:1]) + f.cascade[1:])
	options := metav1.DeleteOptions{PropagationPolicy: &policy, DryRun: f.dryRuns()}
	if f.now {
		options.GracePeriodSeconds = new(int64(1))
	}
	return options
}

func metadataPatch(field string, changes []string) string {
	values := map[string]*string{}
	for _, change := range changes {
		if key, value, isSet := strings.Cut(change, "="); isSet {
			values[key] = &value
		} else {
			values[strings.TrimSuffix(change, "-")] = nil
		}
	}
	encoded, _ := json.Marshal(values) // A map of strings always encodes.
	return fmt.Sprintf(`{"metadata":{%q:%s}}`, field, encoded)
}

func (c *Cluster) patch(object target, flags kubectlFlags, patch string) error {
	patchType, known := map[string]types.PatchType{"merge": types.MergePatchType, "json": types.JSONPatchType}[flags.patchType]
	if !known {
		return errors.New("the stand-in for kubectl has no patch type " + flags.patchType)
	}
	body, err := yaml.YAMLToJSON([]byte(patch))
	if err == nil {
		_, err = object.client.Patch(c.Context(), object.name, patchType, body, metav1.PatchOptions{DryRun: flags.dryRuns()}, strings.Fields(flags.subresource)...)
	}
	return err
}
