package harness

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"github.com/crd-lifeguard/crd-lifeguard/internal/names"
)

// Tools are the paths of the programs that make a cluster.
type Tools struct {
	// Bin holds kubectl and helm, which is Helm 4. Server holds kube-apiserver and kube-controller-manager.
	Bin, Server string
	Etcd, Helm3 string
}

// Root is the checkout.
var Root = sync.OnceValue(func() string {
	module, _ := exec.Command("go", "env", "GOMOD").Output()
	return filepath.Dir(strings.TrimSpace(string(module)))
})

// Path joins a path below the checkout.
func Path(parts ...string) string { return filepath.Join(append([]string{Root()}, parts...)...) }

// FindTools gets the tools on first use: from conda-forge if micromamba is on PATH, else by building
// them. LIFEGUARD_TOOLS=conda or go chooses.
func FindTools(t T) Tools {
	t.Helper()
	way := "go"
	if _, err := exec.LookPath("micromamba"); err == nil || os.Getenv("LIFEGUARD_KUBERNETES") != "" {
		way = "conda"
	}
	way = cmp.Or(os.Getenv("LIFEGUARD_TOOLS"), way)
	switch way {
	case "conda":
		return CondaTools(t)
	case "go":
		return builtTools(t)
	}
	t.Fatalf("LIFEGUARD_TOOLS is %q; it takes conda or go", way)
	return Tools{}
}

// CondaTools also has the programs of a node. LIFEGUARD_KUBERNETES names another version for the control plane.
func CondaTools(t T) Tools {
	t.Helper()
	bin := filepath.Join(fromConda(t, "kubernetes-server=1.34", "kubernetes-client=1.34", "kubernetes-helm=4"), "bin")
	server := bin
	if version := os.Getenv("LIFEGUARD_KUBERNETES"); version != "" {
		server = filepath.Join(fromConda(t, "kubernetes-server="+version), "bin")
	}
	return Tools{
		Bin:    bin,
		Server: server,
		Etcd:   builtEtcd(t),
		Helm3:  filepath.Join(fromConda(t, "kubernetes-helm=3"), "bin", "helm"),
	}
}

// builtEtcd builds etcd from its pinned module, once, and returns its path. On conda-forge's etcd, which is 3.4,
// the API server serves no consistent list from its cache, as it does in a current cluster.
func builtEtcd(t T) string {
	t.Helper()
	module := Path("test", "tools", "etcd")
	return filepath.Join(cachedModule(t, module, func(dir string) {
		say("Building etcd from source, once. On two cores this takes about a minute.")
		goIn(t, module, "build", "-trimpath", "-ldflags", "-s -w", "-o", filepath.Join(dir, "etcd"), "go.etcd.io/etcd/server/v3")
	}), "etcd")
}

// condaHelm39 installs Helm 3.9 on first use, and returns its path.
func condaHelm39(t T) string {
	t.Helper()
	return filepath.Join(fromConda(t, "kubernetes-helm=3.9"), "bin", "helm")
}

// ReleaseTools returns the folder with GoReleaser and crane.
func ReleaseTools(t T) string {
	t.Helper()
	return filepath.Join(fromConda(t, "goreleaser=2.11.2", "crane=0.21.6"), "bin")
}

// fromConda installs packages once, and returns their prefix.
func fromConda(t T, packages ...string) string {
	t.Helper()
	return cached(t, "conda", strings.Join(packages, " "), func(dir string) {
		say("Installing %s from conda-forge", strings.Join(packages, ", "))
		Run(t, exec.Command("micromamba", append([]string{"create", "-q", "-y", "-p", dir, "--override-channels", "-c", "conda-forge"}, packages...)...)).OK()
	})
}

// GitOpsTools are the paths of Argo CD's, Flux's and OpenTofu's programs.
type GitOpsTools struct {
	ArgoCD, Redis string
	// Flux is the folder with source-controller and kustomize-controller, and FluxCRDs that with their CRDs.
	Flux, FluxCRDs string
	// OpenTofuPlugins is the folder with the Helm provider.
	OpenTofu, OpenTofuPlugins string
}

// FindGitOpsTools gets them on first use: Argo CD and OpenTofu from conda-forge, and Flux from its pinned module.
func FindGitOpsTools(t T) GitOpsTools {
	t.Helper()
	bin := filepath.Join(fromConda(t, "argocd-cli=3.4.3", "redis-server"), "bin")
	module := Path("test", "tools", "flux")
	flux := cachedModule(t, module, func(dir string) {
		say("Building Flux's controllers from source, once. On two cores this takes about 3 minutes.")
		for _, controller := range []string{"github.com/fluxcd/source-controller", "github.com/fluxcd/kustomize-controller"} {
			goIn(t, module, "build", "-trimpath", "-o", dir+"/", controller)
			source := strings.TrimSpace(goIn(t, module, "list", "-m", "-f", "{{.Dir}}", controller).Stdout)
			Check(t, os.CopyFS(filepath.Join(dir, "crds"), os.DirFS(filepath.Join(source, "config", "crd", "bases"))))
		}
	})
	tofu := fromConda(t, "opentofu=1.11", "terraform-provider-helm=3.1")
	return GitOpsTools{
		ArgoCD: filepath.Join(bin, "argocd"), Redis: filepath.Join(bin, "redis-server"),
		Flux: flux, FluxCRDs: filepath.Join(flux, "crds"),
		OpenTofu: filepath.Join(tofu, "bin", "tofu"), OpenTofuPlugins: filepath.Join(tofu, "plugins"),
	}
}

func builtTools(t T) Tools {
	t.Helper()
	module := Path("test", "tools", "cluster")
	dir := cachedModule(t, module, func(dir string) {
		say("Building etcd, Kubernetes and Helm from source, once. On two cores this takes about 10 minutes.")
		versionOf := func(path string) string {
			return strings.TrimSpace(goIn(t, module, "list", "-m", "-f", "{{.Version}}", path).Stdout)
		}
		kubernetes := versionOf("k8s.io/kubernetes")
		numbers := strings.Split(strings.TrimPrefix(kubernetes, "v"), ".")
		var stamp string
		for _, p := range []string{"k8s.io/component-base/version", "k8s.io/client-go/pkg/version"} {
			stamp += fmt.Sprintf(" -X %[1]s.gitVersion=%s -X %[1]s.gitMajor=%[3]s -X %[1]s.gitMinor=%[4]s", p, kubernetes, numbers[0], numbers[1])
		}
		helm := func(major string) (string, string) {
			path := "helm.sh/helm/" + major
			return path + "/cmd/helm", "-X " + path + "/internal/version.version=" + versionOf(path)
		}
		build := func(name string) func(string, string) {
			return func(source, flags string) {
				say("  building %s", name)
				goIn(t, module, "build", "-trimpath", "-ldflags", "-s -w "+flags, "-o", filepath.Join(dir, name), source)
			}
		}
		build("etcd")("go.etcd.io/etcd/server/v3", "")
		for _, name := range []string{"kube-apiserver", "kube-controller-manager", "kubectl"} {
			build(name)("k8s.io/kubernetes/cmd/"+name, stamp)
		}
		build("helm")(helm("v4"))
		build("helm3")(helm("v3"))
	})
	return Tools{Bin: dir, Server: dir, Etcd: filepath.Join(dir, "etcd"), Helm3: filepath.Join(dir, "helm3")}
}

// PolicyController builds sigstore's webhook from its pinned module, once, and returns its path.
func PolicyController(t T) string {
	t.Helper()
	module := Path("test", "tools", "policy-controller")
	return filepath.Join(cachedModule(t, module, func(dir string) {
		say("Building sigstore's policy-controller from source, once. On two cores this takes about 5 minutes.")
		goIn(t, module, "build", "-trimpath", "-o", dir+"/", "github.com/sigstore/policy-controller/cmd/webhook")
	}), "webhook")
}

// Promtool builds Prometheus's tool from its pinned module, once, and returns its path.
func Promtool(t T) string {
	t.Helper()
	module := Path("test", "tools", "promtool")
	return filepath.Join(cachedModule(t, module, func(dir string) {
		say("Building promtool from source, once. On two cores this takes about 2 minutes.")
		goIn(t, module, "build", "-trimpath", "-tags=remove_all_sd", "-o", dir+"/", "github.com/prometheus/prometheus/cmd/promtool")
	}), "promtool")
}

// racingServer builds the server with the race detector, and returns its path.
func racingServer(t T) string {
	t.Helper()
	program := Path("bin", "race", names.Product)
	build := exec.Command("go", "build", "-trimpath", "-race", "-o", program, Path("cmd", names.Product))
	build.Env = append(os.Environ(), "CGO_ENABLED=1")
	Run(t, build).OK()
	return program
}

var programs struct {
	sync.Once
	dir string
}

// Program builds this checkout's commands, once per process, and returns the path of one.
func Program(t T, name string) string {
	t.Helper()
	programs.Do(func() {
		say("Building crd-lifeguard")
		goIn(t, Root(), "build", "-trimpath", "-o", Path("bin")+"/", "./cmd/...")
		programs.dir = Path("bin")
	})
	if programs.dir == "" {
		t.Fatalf("crd-lifeguard did not build")
	}
	return filepath.Join(programs.dir, name)
}

func goIn(t T, dir string, args ...string) Result {
	t.Helper()
	cmd := exec.Command("go", args...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "CGO_ENABLED="+cmp.Or(os.Getenv("CGO_ENABLED"), "0"))
	return Run(t, cmd).OK()
}

func say(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

func cachedModule(t T, module string, fill func(dir string)) string {
	t.Helper()
	pins, err := os.ReadFile(filepath.Join(module, "go.mod"))
	Check(t, err)
	return cached(t, filepath.Base(module), string(pins), fill)
}

// cached returns a folder in the user's cache, which fill makes once for each recipe.
func cached(t T, name, recipe string, fill func(dir string)) string {
	t.Helper()
	cache, err := os.UserCacheDir()
	Check(t, err)
	digest := sha256.Sum256([]byte(recipe))
	dir := filepath.Join(cache, "crd-lifeguard", fmt.Sprintf("%s-%x", name, digest[:4]))
	Check(t, os.MkdirAll(filepath.Dir(dir), 0o750))
	lock, err := os.Create(dir + ".lock")
	Check(t, err)
	defer func() { _ = lock.Close() }()
	Check(t, syscall.Flock(int(lock.Fd()), syscall.LOCK_EX))
	complete := filepath.Join(dir, ".complete")
	if _, err := os.Stat(complete); err != nil {
		Check(t, os.RemoveAll(dir))
		fill(dir)
		Check(t, os.WriteFile(complete, nil, 0o600))
	}
	return dir
}
