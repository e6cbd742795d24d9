# shellcheck shell=bash disable=SC2154
# Part of scripts/test-containers: flockinit takes the place of another program's file, and the command line stays.

# serves_and_stops NAME PODMAN_ARG...: etcd serves under our binary as PID 1, and a stop reaches it.
serves_and_stops() {
  start "$@"
  wait_for 30 etcdctl endpoint health
  cmp --quiet "$binary" "/proc/$(field "$1" .State.Pid)/exe" || die "FAILED: PID 1 of $1 is not flockinit"
  podman stop --time 60 "$1" >/dev/null
  expect "etcd serves and stops under $1" 143 "$(field "$1" .State.ExitCode)"
}

# swap NAME ORIGINAL PATH ENTRYPOINT: builds an image with the original program, and one more with the lines of
# docs/migrating.md added.
swap() {
  install -D "$2" "$work/swap-$1$3"
  printf 'FROM localhost/etcd\nCOPY . /\nENV PATH=/\nENTRYPOINT %s\n' "$4" >"$work/Dockerfile"
  build_image -f "$work/Dockerfile" -t "localhost/with-$1" "$work/swap-$1"
  printf 'FROM localhost/with-%s\nUSER 0\n%s\nUSER 65532:65532\n' "$1" "$(swap_lines "$3")" >"$work/Dockerfile"
  build_image -f "$work/Dockerfile" -t "localhost/swapped-$1" "$work/swap-$1"
}

swap_lines() {
  sed -En "s|/sbin/tini|$1|; s/^    (COPY --from|RUN)/\1/p" "$root/docs/migrating.md"
}

serves_and_stops podman-init --init --init-path "$binary" --entrypoint /etcd localhost/etcd --data-dir=/shared/data

swap tini /usr/bin/tini-static /sbin/tini '["/sbin/tini", "-g", "--", "etcd"]'
serves_and_stops tini localhost/swapped-tini --data-dir=/shared/data

swap dumb-init /usr/bin/dumb-init /usr/bin/dumb-init '["/usr/bin/dumb-init", "--rewrite", "15:2", "etcd"]'
start dumb-init localhost/swapped-dumb-init --data-dir=/shared/data
wait_for 30 etcdctl endpoint health
podman stop --time 60 dumb-init >/dev/null
expect "under dumb-init, etcd gets the rewritten signal" 130 "$(field dumb-init .State.ExitCode)"

# kops mounts the log file itself.
swap go-runner "$kubernetes/bin/kube-log-runner" /go-runner '["/go-runner"]'
install -o 65532 /dev/null "$work/etcd.log"
serves_and_stops go-runner --volume "$work/etcd.log:/var/log/etcd.log" localhost/swapped-go-runner \
  --log-file=/var/log/etcd.log --also-stdout /etcd --data-dir=/shared/data
expect "the log has etcd's shutdown" 1 "$(grep -c 'received terminated signal' "$work/etcd.log")"
expect "stdout has the same lines" "$(<"$work/etcd.log")" "$(podman logs go-runner 2>/dev/null)"

# In Alpine, flock is a symlink to busybox.
busybox=$(debian_prefix busybox amd64 busybox-static)/bin/busybox
install -D "$busybox" "$work/alpine/bin/busybox"
mkdir -p "$work/alpine/usr/bin"
ln -s /bin/busybox "$work/alpine/usr/bin/flock"
printf 'FROM scratch\nCOPY . /\n%s\n' "$(swap_lines /usr/bin/flock)" >"$work/Dockerfile"
build_image -f "$work/Dockerfile" -t localhost/alpine "$work/alpine"
expect "flock is ours, and busybox is whole" "$(sha256sum "$binary" "$busybox" | cut -d' ' -f1)" \
  "$(podman run --rm --network none localhost/alpine /usr/bin/flock /lock /bin/busybox sha256sum /usr/bin/flock /bin/busybox | cut -d' ' -f1)"

# pod_runs NAME PODMAN_POD_ARG...: our binary is a pod's pause process.
pod_runs() {
  podman pod create --name "$1" --network none --share ipc,net,pid,uts "${@:2}" >/dev/null
  expect "a container runs in the pod $1" "$("$binary" -V)" "$(podman run --rm --pod "$1" localhost/flockinit -V)"
  local infra
  infra=$(podman pod inspect --format '{{.InfraContainerID}}' "$1")
  cmp --quiet "$binary" "/proc/$(field "$infra" .State.Pid)/exe" || die "FAILED: the pause process of $1 is not flockinit"
  podman pod stop --time 60 "$1" >/dev/null
  expect "TERM alone stops it" 0 "$(field "$infra" .State.ExitCode)"
  podman pod rm "$1" >/dev/null
}

# Podman 4 copies its catatonit into an image. Later versions run the file under its real name.
install -D "$binary" "$work/helpers/catatonit"
CONTAINERS_HELPER_BINARY_DIR=$work/helpers pod_runs as-catatonit
pod_runs by-its-own-name --infra-image localhost/flockinit --infra-command "/flockinit -P"
