# shellcheck shell=bash disable=SC2154
# Part of scripts/test-containers: real etcd is rolled out to broken successors, under writes, as docs/kubernetes.md says.

# Appends the key of each acknowledged write to a file, until it is told to stop.
keep_writing() {
  local number=0
  until [[ -e $work/stop-writing || ! -d $work ]]; do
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

# add_revision NAME [PODMAN_ARG...] -- ETCD_ARG...: it gets the next number, and $trial and $image.
add_revision() {
  local name=$1 options=()
  shift
  while [[ $1 != -- ]]; do options+=("$1") && shift; done
  revision=$((revision + 1))
  start "$name" "${options[@]}" --entrypoint /flockinit "${image:-localhost/etcd}" "--holder=$name" \
    "--revision=$revision" "--trial=${trial:-10m}" --ready=http://127.0.0.1:2379/health \
    /shared/etcd.lock /etcd --initial-cluster-state=existing "${@:2}"
}

# restart SIGNAL NAME: as the kubelet would after that signal.
restart() {
  podman kill --signal "$1" "$2" >/dev/null
  podman wait "$2" >/dev/null
  podman start "$2" >/dev/null
}

# roll_out OLD NEW [PODMAN_ARG...] -- ETCD_ARG...
roll_out() {
  add_revision "${@:2}"
  wait_for 30 is_on_standby "$2"
  restart TERM "$1"
}

begin_roll_out() {
  roll_out old "$@"
}

# expect_service_by NAME WHAT
expect_service_by() {
  writes_go_on
  expect "$2" "$1" "$(status_key holder)"
}

# expect_fall_back NAME CAUSE: CAUSE is what the successor's own log must say, so that it failed for the intended reason.
expect_fall_back() {
  wait_for 60 logged old "fell back to revision 1, since revision $revision did not pass"
  expect_service_by old "etcd falls back from $1"
  expect "it failed as intended" 1 "$(podman logs "$1" 2>&1 | grep -cE -m 1 "$2")"
}

data=--data-dir=/shared/data
revision=0
add_revision old -- $data
wait_for 30 logged old "is now current"
: >"$work/acknowledged"
keep_writing &
writer=$!
writes_go_on

begin_roll_out a-bad-flag -- $data --no-such-flag
expect_fall_back a-bad-flag "flag provided but not defined"

begin_roll_out a-missing-certificate -- $data --listen-client-urls=https://127.0.0.1:2379 \
  --advertise-client-urls=https://127.0.0.1:2379 --cert-file=/pki/etcd.crt --key-file=/pki/etcd.key
expect_fall_back a-missing-certificate "/pki/etcd.crt: no such file"

begin_roll_out a-mistyped-data-directory -- --data-dir=/shared/dtaa
expect_fall_back a-mistyped-data-directory "cannot fetch cluster info"

begin_roll_out unwritable-data --volume "$work/shared/data:/data:ro" -- --data-dir=/data
expect_fall_back unwritable-data "read-only file system"

begin_roll_out a-bad-address -- $data --listen-peer-urls=http://192.0.2.1:2380
expect_fall_back a-bad-address "cannot assign requested address"

begin_roll_out too-little-memory --memory 6m --memory-swap 6m -- $data
expect_fall_back too-little-memory "killed by SIGKILL"

# It blocks on its configuration. Stopping its container stands in for its liveness probe.
mkfifo -m 644 "$work/shared/never-written"
begin_roll_out a-hang -- --config-file=/shared/never-written
wait_for 30 logged a-hang "is on trial"
restart TERM a-hang
expect_fall_back a-hang "got the lock"
expect "--standby does not pass it again" "counts as failed status 1" \
  "$(run_in a-hang --standby | grep -oE 'counts as failed|^status.*' | xargs)"
restart TERM old
expect_service_by old "a hanging revision that was left does not take the lock at a restart"

trial=2s roll_out old proven -- $data
wait_for 30 logged proven "is now current"
restart KILL proven
expect_service_by proven "a forgotten revision does not take over when the current one is killed"

trial=2s roll_out proven next -- $data
wait_for 30 logged next "is now current"
expect_service_by next "the next revision serves, and not a forgotten one"
for round in 1 2 3; do
  podman kill old a-hang proven next >/dev/null
  podman wait old a-hang proven next >/dev/null
  podman start old a-hang proven next >/dev/null
  expect_service_by next "the current revision serves after reboot $round, though it starts last"
done

# etcd 3.4 cannot start on the data once 3.5 has had it.
"$binary-export" -q "$work/etcd-3.5" "$(newer_etcd)"
printf 'FROM scratch\nCOPY . /\nCOPY %s /etcd\nUSER 65532:65532\n' "$(newer_etcd)" >"$work/Dockerfile"
build_image -f "$work/Dockerfile" -t localhost/etcd-3.5 "$work/etcd-3.5"
trial=0 image=localhost/etcd-3.5 roll_out next upgraded -- $data
wait_for 30 logged upgraded "cluster version"
restart KILL upgraded
expect_service_by upgraded "after an upgrade with --trial 0, the old version never runs"
wait_for 30 logged next "is retired"
podman rm --force --time 60 old a-hang proven next >/dev/null

touch "$work/stop-writing"
wait "$writer"
expect "none of the $(wc -l <"$work/acknowledged") acknowledged writes is lost" "" \
  "$(comm -23 <(sort "$work/acknowledged") <(etcdctl get --prefix --keys-only key- | sort))"
podman stop --time 60 upgraded >/dev/null
# The tests that follow run etcd 3.4 again.
rm -r "$work/shared/data"
