# Shared settings; sourced by the other scripts.
HERE=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
NAME=${NAME:-lifeguard}             # network namespace, cgroup parent and node name
S=${S:-${TMPDIR:-/tmp}/$NAME}       # all run-time state; keep it short (unix socket paths)
BIN=${BIN:?set BIN to the folder that holds kube-apiserver, kubelet, kubeadm, kubectl and helm}
NODE_IP=10.244.0.1 POD_CIDR=10.244.0.0/24 SVC_CIDR=10.96.0.0/16   # exist only inside the namespace
PAUSE=localhost/pause:local
# until_ok SECONDS COMMAND...: bounded wait
until_ok() { local end=$((SECONDS + $1)); shift
  until "$@" >/dev/null 2>&1; do ((SECONDS < end)) || { echo "timed out: $*" >&2; return 1; }; sleep 0.25; done; }
# Prints the pid of the node's init, only if that pid is still the process that up.sh started.
init_pid() { local p t; read -r p t 2>/dev/null <"$S/init.pid" && [ "$(cut -d' ' -f22 "/proc/$p/stat" 2>/dev/null)" = "$t" ] && echo "$p"; }
