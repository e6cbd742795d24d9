# shellcheck shell=bash disable=SC2154
# Part of scripts/test-containers: the jobs of an entrypoint script, in images that have no shell.

health() {
  podman healthcheck run "$1" >/dev/null 2>&1 && echo healthy || echo unhealthy
}

sed -n '/^    FROM/,/^$/s/^    //p' "$root/docs/migrating.md" >"$work/Dockerfile"
build_image --format docker -f "$work/Dockerfile" -t localhost/healthy-etcd "$work/etcd"
start healthy localhost/healthy-etcd
wait_for 30 etcdctl endpoint health
server=$(child_of healthy etcd)
expect "etcd's user and priorities" "65532 5 best-effort: prio 0" "$(ps -p "$server" -o uid=,ni= | xargs) $(ionice -p "$server")"
expect "the HEALTHCHECK passes" healthy "$(health healthy)"
kill -STOP "$server"
expect "it fails while etcd is stopped" unhealthy "$(health healthy)"
kill -CONT "$server"
expect "it passes again" healthy "$(health healthy)"
podman stop --time 60 healthy >/dev/null

# The line of an API server's pod, with etcd as the server.
install -d -o 65532 -m 777 "$work/shared/log" "$work/shared/trust"
echo certificate >"$work/shared/ca.crt"
start server --entrypoint /flockinit localhost/etcd --timeout=135s --wait-port-free=2379 --chmod=0700:/shared/log \
  --copy-if-exists=/shared/ca.crt:/shared/trust/bundle.pem --copy-if-exists=/shared/absent.crt:/shared/trust \
  --log-file=/shared/log/termination.log --also-stdout /shared/log/.lock /etcd --data-dir=/shared/data
wait_for 30 etcdctl endpoint health
expect "the lock is held" 9 "$(flock -n -E 9 "$work/shared/log/.lock" true || echo $?)"
expect "the steps were done" "700 bundle.pem certificate" \
  "$(stat -c %a "$work/shared/log") $(ls -A "$work/shared/trust") $(<"$work/shared/trust/bundle.pem")"
podman stop --time 60 server >/dev/null
expect "the log is whole" "$(podman logs server)" "$(<"$work/shared/log/termination.log")"
