# shellcheck shell=bash
# What the scripts share: where things are, and how tools get installed.

root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
# Downloads are kept here between runs and checkouts.
tools=${FLOCKINIT_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/flockinit}
readonly root tools
# shellcheck disable=SC2034
readonly ARCHITECTURES=(amd64 arm64 arm ppc64le s390x)

die() {
  echo "${0##*/}: $*" >&2
  exit 1
}

need_root() {
  ((EUID == 0)) || die "needs root, $1; run it with sudo"
}

# need_debian PACKAGE...
need_debian() {
  local status apt=(env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=120 -qq)
  command -v apt-get >/dev/null || die "needs Debian or a relative, to install: $*"
  status=$(dpkg-query -W -f '${db:Status-Status}\n' "$@" 2>&1 | sort -u) || true
  [[ $status != installed ]] || return 0
  ((EUID == 0)) || apt=(sudo "${apt[@]}")
  "${apt[@]}" update >&2
  "${apt[@]}" install --no-install-recommends "$@" >&2
}

# unpack_debian NAME ARCHITECTURE FETCH ARG...: unpacks packages once, and prints where. FETCH downloads them with $apt.
# It installs nothing, so it needs no root, works for any architecture, and leaves dpkg's own lists alone.
unpack_debian() {
  local prefix=$tools/$1 state=$tools/$1.download package
  if [[ ! -e $prefix/complete ]]; then
    command -v apt-get >/dev/null || die "needs Debian's apt-get, to download: ${*:4}"
    local apt=(apt-get -qq -o "Dir::State::Lists=$state/lists" -o "Dir::State::status=$state/status" -o "Dir::Cache=$state"
      -o "APT::Architecture=$2" -o "APT::Architectures=$2" -o "APT::Sandbox::User=$(id -un)" -o Debug::NoLocking=1)
    rm -rf "$prefix" "$state"
    mkdir -p "$prefix" "$state"/{lists,archives}/partial
    touch "$state/status"
    (cd "$state/archives" && "${@:3}") >&2 || die "unable to download ${*:4}"
    for package in "$state"/archives/*.deb; do dpkg -x "$package" "$prefix" || die "unable to unpack $package"; done
    rm -r "$state"
    touch "$prefix/complete"
  fi
  echo "$prefix"
}

fetch_with_dependencies() {
  "${apt[@]}" update && "${apt[@]}" install --download-only --no-install-recommends "$@"
}

fetch_from_debian_13() {
  local keys=/usr/share/keyrings/debian-archive-keyring.gpg
  [[ -e $keys ]] || need_debian debian-archive-keyring
  printf 'deb [signed-by=%s] http://deb.debian.org/%s main\n' \
    "$keys" 'debian trixie' "$keys" 'debian-security trixie-security' >sources.list
  apt+=(-o "Dir::Etc::SourceList=$PWD/sources.list" -o Dir::Etc::SourceParts=-)
  "${apt[@]}" update && "${apt[@]}" download "$@"
}

# debian_prefix NAME ARCHITECTURE PACKAGE...: unpacks packages of this machine's release, and their dependencies.
debian_prefix() {
  unpack_debian "$1" "$2" fetch_with_dependencies "${@:3}"
}

# debian_musl ARCH: unpacks the C library of the shipped binaries. It is Debian 13's, which gets security fixes.
# Debian 12's cannot ask a name server over TCP.
debian_musl() {
  local -A debian_name=([amd64]=amd64 [arm64]=arm64 [arm]=armhf [ppc64le]=ppc64el [s390x]=s390x)
  unpack_debian "musl-trixie-$1" "${debian_name[$1]}" fetch_from_debian_13 musl musl-dev
}

# cargo_tool NAME VERSION: builds a tool from crates.io once, and prints the directory that it is in.
cargo_tool() {
  local prefix=$tools/$1-$2
  [[ -x $prefix/bin/$1 ]] || (cd / && CARGO_PROFILE_RELEASE_OPT_LEVEL=0 CARGO_PROFILE_RELEASE_LTO=off \
    cargo install --quiet --locked "$1@$2" --root "$prefix" >&2) || die "unable to install $1"
  echo "$prefix/bin"
}

# conda_prefix NAME ARG...: installs conda-forge packages once, and prints where they are.
conda_prefix() {
  local prefix=$tools/$1
  if [[ ! -e $prefix/complete ]]; then
    command -v micromamba >/dev/null || die "needs micromamba on PATH, to install from conda-forge: ${*:2}"
    rm -rf "$prefix"
    mkdir -p "$tools"
    # micromamba also writes under HOME.
    HOME=$tools MAMBA_ROOT_PREFIX=$tools/mamba micromamba create -q -y -p "$prefix" -c conda-forge "${@:2}" >&2 ||
      die "unable to install ${*:2}"
    touch "$prefix/complete"
  fi
  echo "$prefix"
}

readonly K8S_VERSION=1.34.3 ETCD_VERSION=3.4.16

etcd_prefix() {
  conda_prefix "etcd-$ETCD_VERSION" "etcd=$ETCD_VERSION"
}

# The next minor version, to upgrade to.
newer_etcd() {
  local prefix
  prefix=$(unpack_debian etcd-trixie amd64 fetch_from_debian_13 etcd-server) && echo "$prefix/usr/bin/etcd"
}

kubernetes_prefix() {
  kubernetes_prefix_of "$K8S_VERSION"
}

kubernetes_prefix_of() {
  conda_prefix "kubernetes-$1" "kubernetes-server=$1" "kubernetes-client=$1"
}

# The flock that ours is compared with.
reference_flock() {
  local prefix
  prefix=$(conda_prefix util-linux-2.42 'util-linux=2.42') && echo "$prefix/bin/flock"
}

# Debian's tini, built against musl as Alpine's is.
reference_musl_tini() {
  local prefix=$tools/musl-tini-0.19.0
  if [[ ! -x $prefix/tini ]]; then
    need_debian musl-tools
    mkdir -p "$prefix"
    (
      cd "$prefix" && /usr/lib/apt/apt-helper -qq -o "APT::Sandbox::User=$(id -un)" download-file \
        http://deb.debian.org/debian/pool/main/t/tini/tini_0.19.0.orig.tar.gz tini.tar.gz SHA256:0fd35a7030052acd9f58948d1d900fe1e432ee37103c5561554408bdac6bbf0d &&
        tar --extract --strip-components 1 -f tini.tar.gz && sed 's/@[A-Za-z_]*@//' src/tiniConfig.h.in >src/tiniConfig.h &&
        musl-gcc -w -static -o tini src/tini.c
    ) >&2 || die "unable to build tini against musl"
  fi
  echo "$prefix/tini"
}

# Prints the path of the binary to test: FLOCKINIT_BIN, or a fresh build of the shipped one. flockinit-export lies beside it.
shipped_binary() {
  if [[ -n ${FLOCKINIT_BIN-} ]]; then
    realpath -e "$FLOCKINIT_BIN"
  else
    "$root/scripts/release" amd64 >&2 && echo "$root/dist/amd64/flockinit"
  fi
}

crate_version() {
  (cd "$root" && cargo pkgid --locked | sed 's/.*[#@]//')
}

# wait_for SECONDS COMMAND...
wait_for() {
  local deadline=$((SECONDS + $1))
  shift
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || die "timed out waiting for: $*"
    sleep 0.1
  done
}

# dist_context BINARY DIRECTORY: makes a build context for Dockerfile.scratch with SOURCE=dist.
dist_context() {
  install -D -t "$2/dist/amd64" "$1" "$1-export"
  cp "$root/LICENSE" "$root/NOTICES.txt" "$2/"
}
