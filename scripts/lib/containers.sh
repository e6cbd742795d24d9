# shellcheck shell=bash
# For scripts that build images: a work directory, with a container store of its own in it.
# shellcheck source=scripts/lib/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

# Sets $work, and removes it with every container and image on exit.
use_private_store() {
  need_root "to run containers"
  need_debian buildah podman runc
  # /tmp may be a tmpfs, which --revision refuses.
  work=$(mktemp -d -p /var/tmp)
  trap remove_private_store EXIT
  export CONTAINERS_CONF=$root/scripts/lib/containers.conf CONTAINERS_STORAGE_CONF=$work/storage.conf BUILDAH_RUNTIME=runc
  # Otherwise podman gives the machine a systemd timer for each HEALTHCHECK.
  export DISABLE_HC_SYSTEMD=true
  printf '[storage]\ndriver = "overlay"\ngraphroot = "%s/store"\nrunroot = "%s/run"\n' "$work" "$work" >"$work/storage.conf"
}

remove_private_store() {
  # A container whose network others share goes only in a second pass.
  podman rm --all --force --time 0 >/dev/null 2>&1 || podman rm --all --force --time 0 >/dev/null || true
  buildah rm --all >/dev/null || true
  ! mountpoint -q "$work/store/overlay" || umount "$work/store/overlay"
  rm -rf --one-file-system "$work"
}

# Runs a build that may neither pull nor use the network.
build_image() {
  buildah build --quiet --pull-never --network none "$@" >/dev/null
}

# debian_root RELEASE NAME PACKAGE...: builds a Debian root once, and prints where it is. Its apt has no sources, so it
# asks no network.
debian_root() {
  local prefix=$tools/$1-$2 packages=${*:3}
  if [[ $(cat "$prefix/complete" 2>/dev/null) != "$packages" ]]; then
    need_debian mmdebstrap
    rm -rf --one-file-system "$prefix"
    mkdir -p "$prefix"
    unshare --mount --pid --fork mmdebstrap --quiet --variant apt --include "$packages" "$1" "$prefix/root" >&2 ||
      die "unable to build a Debian root"
    rm "$prefix/root/etc/apt/sources.list"
    echo "$packages" >"$prefix/complete"
  fi
  echo "$prefix/root"
}

debian_with_servers() {
  debian_root trixie servers ca-certificates etcd-server haproxy musl nginx redis-server strace \
    conntrack ebtables ipset iptables kmod netbase nftables
}

# Makes that root the image localhost/debian.
import_debian() {
  tar --create --numeric-owner -C "$(debian_with_servers)" . | podman import --quiet - localhost/debian >/dev/null
}

# expect WHAT WANTED GOT
expect() {
  [[ $3 == "$2" ]] || die "FAILED: $1: wanted '$2', got '$3'"
  echo "ok: $1"
}
