# shellcheck shell=bash
# For tests that need a kernel of their own: qemu guests with software emulation and no network.
# Source it after common.sh.

readonly GUEST_PACKAGES=(
  containerd docker.io iproute2 kmod linux-image-amd64 nfs-kernel-server procps python3 runc strace systemd-sysv udev zstd
)

# qemu ARCHITECTURE SECONDS ARG...: qemu is unpacked, because apt might remove another version's tools to install it.
qemu() {
  local prefix libraries
  prefix=$(debian_prefix qemu amd64 qemu-system-arm qemu-system-x86) || return
  libraries=$prefix/usr/lib/x86_64-linux-gnu
  timeout --foreground "$2" env LD_LIBRARY_PATH="$libraries:$prefix/lib/x86_64-linux-gnu" QEMU_MODULE_DIR="$libraries/qemu" \
    "$prefix/usr/bin/qemu-system-$1" -L "$prefix/usr/share/qemu" -L "$prefix/usr/share/seabios" \
    -accel tcg -nodefaults -nic none -display none "${@:3}" </dev/null
}

# Builds a Debian disk once, and prints the directory that has it, with its kernel.
guest_prefix() {
  # shellcheck disable=SC2154
  local unit=$root/tests/guest/main.service prefix tree
  prefix=${tools:?}/guest-$(cat "$unit" - <<<"${GUEST_PACKAGES[*]}" | cksum | cut -d' ' -f1) tree=$prefix/tree
  if [[ ! -e $prefix/complete ]]; then
    need_debian e2fsprogs mmdebstrap
    rm -rf --one-file-system "$prefix"
    mkdir -p "$prefix"
    unshare --mount --pid --fork mmdebstrap --quiet --variant essential --include "${GUEST_PACKAGES[*]}" bookworm "$tree" >&2 ||
      die "unable to build the guest"
    cp "$unit" "$tree/etc/systemd/system/"
    systemctl --quiet --root "$tree" enable main.service
    # Each test starts the services that it needs.
    systemctl --quiet --root "$tree" disable containerd docker docker.socket nfs-server nfs-client.target rpcbind{,.socket}
    echo node1 >"$tree/etc/hostname"
    mkdir "$tree/share"
    cp -L "$tree/vmlinuz" "$tree/initrd.img" "$prefix/"
    mke2fs -q -t ext4 -E lazy_itable_init=0 -d "$tree" "$prefix/disk" 16G >&2 || die "unable to make the guest's disk"
    rm -rf --one-file-system "$tree"
    touch "$prefix/complete"
  fi
  echo "$prefix"
}

# run_in_guest DIRECTORY SECONDS: boots Debian with DIRECTORY as /share, and runs /share/main at each boot.
# It returns main's status. What the guest writes to its own disk is thrown away.
run_in_guest() {
  local prefix
  prefix=$(guest_prefix) || return
  qemu x86_64 "$2" -cpu Westmere -smp 2 -m 6G -kernel "$prefix/vmlinuz" -initrd "$prefix/initrd.img" \
    -append 'root=/dev/vda rw console=ttyS0 mitigations=off apparmor=0 audit=0 init_on_alloc=0 panic=0' \
    -drive "file=$prefix/disk,format=raw,if=virtio,snapshot=on" -device virtio-rng-pci \
    -virtfs "local,path=$1,mount_tag=share,security_model=none" -serial "file:$1/console.log" -serial stdio ||
    die "the guest did not finish within $2 s, or qemu failed"
  [[ -s $1/status ]] || die "the guest ended without a status: $(tail -n 20 "$1/console.log")"
  return "$(<"$1/status")"
}
