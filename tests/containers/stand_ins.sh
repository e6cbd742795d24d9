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

# swap NAME ORIGINAL PATH ENTRYPOINT: builds an image with the original program, and one more with a line added.
swap() {
  install -D "$2" "$work/swap-$1$3"
  printf 'FROM localhost/etcd\nCOPY . /\nENV PATH=/\nENTRYPOINT %s\n' "$4" >"$work/Dockerfile"
  build_image -f "$work/Dockerfile" -t "localhost/with-$1" "$work/swap-$1"
  printf 'FROM localhost/with-%s\nCOPY --from=localhost/flockinit /flockinit %s\n' "$1" "$3" >"$work/Dockerfile"
  build_image -f "$work/Dockerfile" -t "localhost/swapped-$1" "$work/swap-$1"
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
