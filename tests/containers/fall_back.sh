# shellcheck shell=bash disable=SC2154
# Part of scripts/test-containers: real etcd is rolled out to broken successors, under writes, as docs/roll-out.md says.

# Appends the key of each acknowledged write to a file, until it is told to stop.
keep_writing() {
  local number=0
  until [[ -e $work/stop-writing ]]; do
    number=$((number + 1))
    if etcdctl put "key-$number" written >/dev/null 2>&1; then echo "key-$number" >>"$work/acknowledged"; fi
  done
}

has_more_writes_than() {
  (($(wc -l <"$work/acknowledged") > $1))
}

writes_go_on() {
  wait_for 60 has_more_writes_than $(($(wc -l <"$work/acknowledged") + 2))
}

is_on_standby() {
  podman exec "$1" /flockinit --standby
}

has_fallen_back_from() {
  logged old "fell back to old: the last holder of /shared/etcd.lock, $1 ("
}

# begin_roll_out NAME [PODMAN_ARG...] -- ETCD_ARG...: all up to the kubelet's restart of the old container.
begin_roll_out() {
  local name=$1 options=()
  shift
  while [[ $1 != -- ]]; do options+=("$1") && shift; done
  start "$name" "${options[@]}" --entrypoint /flockinit localhost/etcd "--holder=$name" /shared/etcd.lock /etcd "${@:2}"
  wait_for 30 is_on_standby "$name"
  podman stop --time 60 old >/dev/null
  podman start old >/dev/null
}

# expect_fall_back NAME CAUSE: CAUSE is what the successor's own log must say, so that it failed for the intended reason.
expect_fall_back() {
  wait_for 60 has_fallen_back_from "$1"
  writes_go_on
  expect "etcd falls back from $1" "old 1" "$(status_key holder) $(podman logs "$1" 2>&1 | grep -cE -m 1 "$2")"
  podman rm --force --time 0 "$1" >/dev/null
}

data=--data-dir=/shared/data
start old --entrypoint /flockinit localhost/etcd --holder=old /shared/etcd.lock /etcd $data
wait_for 30 etcdctl endpoint health
: >"$work/acknowledged"
keep_writing &
writer=$!
writes_go_on

begin_roll_out a-bad-flag -- $data --no-such-flag
expect_fall_back a-bad-flag "flag provided but not defined"

begin_roll_out a-missing-certificate -- $data --listen-client-urls=https://127.0.0.1:2379 \
  --advertise-client-urls=https://127.0.0.1:2379 --cert-file=/pki/etcd.crt --key-file=/pki/etcd.key
expect_fall_back a-missing-certificate "/pki/etcd.crt: no such file"

begin_roll_out a-forgotten-mount -- --data-dir=/var/lib/etcd
expect_fall_back a-forgotten-mount "read-only file system"

begin_roll_out unwritable-data --volume "$work/shared/data:/data:ro" -- --data-dir=/data
expect_fall_back unwritable-data "read-only file system"

begin_roll_out a-bad-address -- $data --listen-peer-urls=http://192.0.2.1:2380
expect_fall_back a-bad-address "cannot assign requested address"

begin_roll_out too-little-memory --memory 6m --memory-swap 6m -- $data
expect_fall_back too-little-memory "killed by SIGKILL"

# It blocks on its configuration. Stopping its container stands in for its liveness probe.
mkfifo -m 644 "$work/shared/never-written"
begin_roll_out a-hang -- --config-file=/shared/never-written
wait_for 30 is_on_standby old
podman stop --time 60 a-hang >/dev/null
expect_fall_back a-hang "got the lock"

begin_roll_out sound-revision -- $data
wait_for 30 is_on_standby old
writes_go_on
podman rm --force --time 60 old >/dev/null
expect "a sound successor keeps the lock" sound-revision "$(status_key holder)"

touch "$work/stop-writing"
wait "$writer"
expect "none of the $(wc -l <"$work/acknowledged") acknowledged writes is lost" "" \
  "$(comm -23 <(sort "$work/acknowledged") <(etcdctl get --prefix --keys-only key- | sort))"
podman stop --time 60 sound-revision >/dev/null
