# shellcheck shell=bash
# The C library that the shipped binaries are linked against. Source lib.sh first.

readonly MUSL_VERSION=1.2.5 MUSL_SHA256=a9a118bbe84d8764da0ea0d28b3ab3fae8477fc7e4085d90102b8596fc7c75e4
readonly MUSL_SOURCE=http://deb.debian.org/debian/pool/main/m/musl/musl_$MUSL_VERSION.orig.tar.gz
declare -rA DEBIAN_NAME=([amd64]=amd64 [arm64]=arm64 [arm]=armhf [ppc64le]=ppc64el [s390x]=s390x)

# debian_musl ARCH: prints where Debian's build is unpacked.
debian_musl() {
  debian_prefix "musl-dev-$1" "${DEBIAN_NAME[$1]}" musl-dev
}

# Builds musl for amd64 once, and prints where it is. Debian 12's build would not keep that binary within its limit:
# it is compiled for speed, and too old to read packed relocations.
# shellcheck disable=SC2154
small_musl() {
  local prefix=$tools/musl-$MUSL_VERSION
  if [[ ! -e $prefix/complete ]]; then
    command -v make >/dev/null || need_debian make
    command -v x86_64-linux-gnu-gcc >/dev/null || need_debian gcc-x86-64-linux-gnu
    rm -rf "$prefix"
    mkdir -p "$prefix/source"
    (
      cd "$prefix/source" &&
        /usr/lib/apt/apt-helper -qq -o "APT::Sandbox::User=$(id -un)" download-file "$MUSL_SOURCE" musl.tar.gz "SHA256:$MUSL_SHA256" &&
        tar --extract --strip-components 1 -f musl.tar.gz &&
        ./configure --prefix="$prefix" --target=x86_64-linux-gnu --disable-shared --disable-wrapper \
          CFLAGS='-Os -fPIE -fstack-protector-strong -w' >/dev/null &&
        make --quiet --jobs "$(nproc)" install-libs
    ) >&2 || die "unable to build musl $MUSL_VERSION"
    rm -r "$prefix/source"
    touch "$prefix/complete"
  fi
  echo "$prefix"
}

# musl_libraries ARCH: prints the directory with libc.a and the start-up files.
musl_libraries() {
  local prefix
  if [[ $1 == amd64 ]]; then
    prefix=$(small_musl) && echo "$prefix/lib"
  else
    prefix=$(debian_musl "$1") && echo "$prefix"/usr/lib/*-musl*
  fi
}
