//go:build slow

package e2e

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-lifeguard/crd-lifeguard/internal/backup"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cli/manifests"
	"github.com/crd-lifeguard/crd-lifeguard/internal/cluster/objects"
	"github.com/crd-lifeguard/crd-lifeguard/test/harness"
)

// advised is a user whose removal has got a message, in a situation of their own. Their widget "w" owns a Secret.
type advised struct {
	situation

	t *testing.T
	// remove asks for the removal, which is to delete the objects of the source and no others.
	remove func() harness.Result
	source string
}

// lineMeaning is what the line of a printed command promises.
type lineMeaning struct {
	// says are words of the line.
	says string
	// check runs the command, goes on as the line says, and requires the promised outcome.
	check func(a *advised, command string)
	// loses are the kinds that the line says are lost unsaved, and removes means that the removal takes place.
	loses   []string
	removes bool
}

// printedLine allows for the quotes in which Helm logs a warning.
var printedLine = regexp.MustCompile(`(?m)^(.*): ((?:kubectl|helm) .*?)"?$`)

// commandsIn returns the commands of a message by what their lines say. It fails on a line that no test follows.
func commandsIn(t *testing.T, message harness.Result) map[string]string {
	t.Helper()
	commands := map[string]string{}
	for _, match := range printedLine.FindAllStringSubmatch(message.Output, -1) {
		i := slices.IndexFunc(lineMeanings, func(meaning lineMeaning) bool { return strings.Contains(match[1], meaning.says) })
		if i < 0 {
			t.Fatalf("no test follows this line: %s", match[0])
		}
		commands[lineMeanings[i].says] = match[2]
	}
	return commands
}

func TestStoryEachCommandOfARefusalDoesWhatItsLineSays(t *testing.T) {
	c := alone(t).Using(harness.Helm3)
	c.InstallLifeguard(quickValues)
	installGitOpsKinds(c)
	for _, refusal := range refusalKinds {
		for _, says := range refusal.lines {
			t.Run(refusal.name+"/"+says, func(t *testing.T) {
				t.Parallel()
				a := &advised{situation: newSituation(c.For(t).In(t.TempDir()), unique("advice")), t: t}
				refusal.arrange(a)
				before := a.inventory()
				commands := commandsIn(t, a.remove())
				wantEqual(t, slices.Sorted(slices.Values(refusal.lines)), slices.Sorted(maps.Keys(commands)))

				meaning := lineMeanings[slices.IndexFunc(lineMeanings, func(meaning lineMeaning) bool { return meaning.says == says })]
				meaning.check(a, commands[says])
				a.wantNothingElseLost(before, meaning)
			})
		}
	}
}

// inventory returns the live objects of the situation, in its namespace and in the one of its user.
func (a *advised) inventory() []*objects.Object {
	a.t.Helper()
	var all []*objects.Object
	add := func(args ...string) {
		listed := a.c.Kubectl(append([]string{"get", "-o", "json", "--ignore-not-found"}, args...)...)
		if listed.Says("doesn't have a resource type") || listed.Says("could not find the requested resource") || listed.OK().Stdout == "" {
			return
		}
		read, err := manifests.Read(strings.NewReader(listed.Stdout))
		harness.Check(a.t, err)
		all = append(all, unpacked(a.t, read)...)
	}
	add("secrets,configmaps,pvc,services,deployments", "-n", a.name)
	add("secrets,pvc", "-n", a.tenant())
	add("widgets."+a.group, "-A")
	add("crd/widgets."+a.group, "clusterrole/"+a.name, "clusterrolebinding/"+a.name, "namespace/"+a.name)
	return slices.DeleteFunc(all, func(object *objects.Object) bool {
		isKubernetesOrHelms := object.GetName() == "kube-root-ca.crt" || object.GetLabels()["owner"] == "helm"
		return isKubernetesOrHelms || object.GetDeletionTimestamp() != nil
	})
}

// backups returns the files that commands have written to the working folder.
func (a *advised) backups() []string {
	files, _ := filepath.Glob(filepath.Join(a.c.Command("true").Dir, "lifeguard-*.yaml"))
	return files
}

// saved returns the UIDs of all that is in a snapshot, or in a file of the working folder.
func (a *advised) saved() sets.Set[types.UID] {
	a.t.Helper()
	var all []*objects.Shelved
	store := backup.Store{Clients: a.c.Clients, Namespace: "crd-lifeguard"}
	entries, err := store.Entries(background)
	harness.Check(a.t, err)
	for _, entry := range entries {
		if slices.Contains(entry.CRDs, "widgets."+a.group) {
			read, err := manifests.ReadSnapshot(background, store, entry.Name)
			harness.Check(a.t, err)
			all = append(all, read...)
		}
	}
	for _, file := range a.backups() {
		data, err := os.ReadFile(file)
		harness.Check(a.t, err)
		read, err := manifests.Read(strings.NewReader(string(data)))
		harness.Check(a.t, err)
		all = append(all, read...)
	}
	uids := sets.New[types.UID]()
	for _, object := range all {
		uids.Insert(object.GetUID())
	}
	return uids
}

// wantNothingElseLost takes an object whose owner is gone for lost. The garbage collector may need 30 s to follow a new kind.
func (a *advised) wantNothingElseLost(before []*objects.Object, meaning lineMeaning) {
	a.t.Helper()
	known, live := sets.New[types.UID](), map[types.UID]*objects.Object{}
	for _, object := range before {
		known.Insert(object.GetUID())
	}
	for _, object := range a.inventory() {
		live[object.GetUID()] = object
	}
	isLost := func(uid types.UID) bool {
		object := live[uid]
		return object == nil || slices.ContainsFunc(object.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return known.Has(owner.UID) && live[owner.UID] == nil })
	}
	saved := a.saved()
	for _, object := range before {
		// A widget must be saved whatever lists it.
		isListed := object.GetKind() != "Widget" && strings.Contains(a.source, "kind: "+object.GetKind()+"\nmetadata: {") && strings.Contains(a.source, "name: "+object.GetName())
		isAccepted := slices.Contains(meaning.loses, object.GetKind()) && object.GetName() != "bystander"
		if isLost(object.GetUID()) && !saved.Has(object.GetUID()) && !isAccepted && (!meaning.removes || !isListed) {
			a.t.Errorf("%s %s is lost unsaved", object.GetKind(), objects.Name(object))
		}
	}
}
