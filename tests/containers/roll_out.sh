# shellcheck shell=bash disable=SC2154
# Part of scripts/test-containers: the checks before a roll-out, and the runbook of docs/kubernetes.md, with podman in place of crictl.

# status_key KEY: what --status says on the node.
status_key() {
  "$binary" --logging-format=json --status "$work/shared/etcd.lock" | jq --raw-output ".$1"
}

# run_in CONTAINER ARG...: prints what our binary says in there, and then its status.
run_in() {
  podman exec "$1" /flockinit "${@:2}" 2>&1 && echo "status 0" || echo "status $?"
}

etcd_line=(/shared/etcd.lock /etcd --data-dir=/shared/data)
start serving --entrypoint /flockinit localhost/etcd --holder=serving --log-file=/shared/etcd.log "${etcd_line[@]}"
wait_for 30 etcdctl endpoint health

# This image has its loader, and lacks a library.
install -D /bin/true "$work/broken/etcd"
install -D /lib64/ld-linux-x86-64.so.2 "$work/broken/lib64/ld-linux-x86-64.so.2"
printf 'FROM localhost/etcd\nCOPY . /\n' >"$work/Dockerfile"
build_image -f "$work/Dockerfile" -t localhost/broken "$work/broken"
start broken --entrypoint /flockinit localhost/broken --env-file=/nope "${etcd_line[@]}"
wait_for 30 logged broken "waiting for the lock"
faults='env file /nope|missing: libc.so.6'
expect "--started names both faults of a waiter" 2 "$(run_in broken --started | grep -oE "$faults" | wc -l)"
expect "so does --dry-run" "env file /nope missing: libc.so.6 status 66" \
  "$(run_in broken --dry-run --env-file=/nope "${etcd_line[@]}" | grep -oE "$faults|^status.*" | xargs)"
expect "and --standby" "env file /nope missing: libc.so.6 status 1" "$(run_in broken --standby | grep -oE "$faults|^status.*" | xargs)"
podman stop --time 60 broken >/dev/null
expect "the old etcd serves all the while" OK "$(etcdctl put writer serving)"

start_waiting sound
expect "a sound successor passes its dry run" "status 0" "$(run_in sound --dry-run "${etcd_line[@]}" | tail -n 1)"
expect "--started finds no fault in it" "0 1" "$(run_in sound --started | grep -c 'will fail') $(run_in sound --started | grep -c 'held by serving')"

expect "--status names the holder's process, program and container" "$(field serving .State.Pid) /etcd $(field serving .Id) running" \
  "$(status_key pid) $(status_key command) $(status_key container) $(status_key state)"
expect "it gives the state and the short ID first" "flockinit: running, in container $(field serving .Id | cut -c -13)" \
  "$("$binary" --status "$work/shared/etcd.lock" | cut -d: -f1,2)"
podman pause serving >/dev/null
expect "it sees a paused one" frozen "$(status_key state)"
podman unpause serving >/dev/null
expect "a log can be read with no shell" "$(head -n 3 "$work/shared/etcd.log")" \
  "$(run_in serving --no-command --copy /shared/etcd.log:/dev/stdout | sed -n 1,3p)"
echo old >"$work/shared/etcd.log.20200101T000000.000000000Z"
run_in serving --no-command --remove '/shared/etcd.log.*Z' >/dev/null
expect "and freed" "$work/shared/etcd.log" "$(echo "$work"/shared/etcd.log*)"

podman stop --time 60 "$(status_key container)" >/dev/null
wait_for 30 etcdctl endpoint health
expect "stopping that container lets the successor in" "$(field sound .Id)" "$(status_key container)"
podman stop --time 60 sound >/dev/null
