# shellcheck shell=bash
# For scripts that need the cluster for as long as they run.
# shellcheck source=scripts/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../scripts/lib.sh"

cluster() {
  "$root/tests/cluster/cluster.sh" "$@"
}

# Brings a cluster up, and takes it down on exit. After a failure, its logs go to target/cluster-logs.
use_cluster() {
  local binary
  need_root "to run a kubelet"
  need_debian python3
  binary=$(shipped_binary)
  CLUSTER_DIR=$(mktemp -d)
  export CLUSTER_DIR
  trap end_cluster EXIT
  trap 'exit 1' HUP INT TERM
  cluster up "$binary"
}

end_cluster() {
  local status=$? logs=$root/target/cluster-logs
  if ((status != 0)) && [[ -d $CLUSTER_DIR/state/var/log ]]; then
    rm -rf "$logs"
    mkdir -p "$root/target" && cp -r "$CLUSTER_DIR/state/var/log" "$logs" && echo "the node's logs are in $logs" >&2
  fi
  cluster down
  rm -rf --one-file-system "$CLUSTER_DIR"
}
