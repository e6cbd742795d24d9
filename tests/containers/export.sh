# shellcheck shell=bash disable=SC2154
# Part of scripts/test-containers: Debian's servers go to scratch with flockinit-export, and serve there.

# serve NAME IMAGE [PODMAN_ARG...]
serve() {
  podman run --detach --name "$1" --network container:pod "${@:3}" "localhost/exported-$2" >/dev/null
}

get() {
  in_pod curl --silent --fail --max-time 2 "$1"
}

has_no_shell() {
  local files
  files=$(podman image mount "localhost/exported-$1")
  expect "$1's image of $(du --summarize --apparent-size --block-size=1M "$files" | cut -f1) MiB has no shell" "" \
    "$(find "$files" -regextype egrep -regex '.*/((ba|da|a)?sh|busybox)')"
  podman image unmount "localhost/exported-$1" >/dev/null
}

debian=$(debian_with_servers)
import_debian
for name in etcd haproxy nginx redis; do
  build_image --layers --build-arg BASE=localhost/debian --target "$name" -t "localhost/exported-$name" \
    -f "$root/deploy/examples/export.Dockerfile" "$root/deploy/examples"
  has_no_shell "$name"
done

# build_from_page PAGE NAME [SED_ARG...]: the base has the page's packages installed already, so apt needs no network.
build_from_page() {
  mkdir "$work/$2"
  sed -n "${@:3}" -e '/^    FROM debian/,/^    ENTRYPOINT/s/^    //p' "$root/$1" >"$work/$2/Dockerfile"
  build_image -t "localhost/exported-$2" "$work/$2"
  has_no_shell "$2"
}

podman tag localhost/debian docker.io/library/debian:stable
build_from_page docs/export.md manual
serve manual manual
wait_for 30 get http://127.0.0.1/
expect "the manual's nginx serves its page" "$(<"$debian/var/www/html/index.nginx-debian.html")" "$(get http://127.0.0.1/)"
podman stop --time 60 manual >/dev/null

build_from_page docs/export.md traced -e 's|"/var/www"|"--package", "strace"|'
read -ra tracing < <(sed -n 's|^ *docker run \(.*\) IMAGE \(.*\) PROGRAM ARG...|\1 localhost/exported-traced \2|p' "$root/docs/export.md")
expect "the manual's strace line shows a missing file" 1 \
  "$(podman run --network none "${tracing[@]}" /usr/sbin/nginx -c /nope.conf 2>&1 | grep -c 'openat.*/nope.conf.*ENOENT')"

mkdir "$work/readme-lock"
build_from_page README.md readme
serve readme readme --volume "$work/readme-lock:/run/flockinit"
ask_haproxy() {
  socat stdio "unix:/proc/$(field readme .State.Pid)/root/run/haproxy/admin.sock" <<<"show info"
}
wait_for 30 ask_haproxy
expect "the README's haproxy starts with its stock configuration" "Name: HAProxy" "$(ask_haproxy | grep ^Name:)"
podman stop --time 60 readme >/dev/null

mkdir "$work"/{hello,haproxy-lock,etcd-data}
musl-gcc -o "$work/hello/hello" "$root/tests/containers/hello.c"
build_image -f "$root/tests/containers/hello.Dockerfile" -t localhost/exported-hello "$work/hello"
has_no_shell hello

serve nginx nginx
wait_for 30 get http://127.0.0.1/
expect "nginx serves its page" "$(<"$debian/var/www/html/index.nginx-debian.html")" "$(get http://127.0.0.1/)"
echo 127.0.0.1 web >"$work/hosts"
serve haproxy haproxy --volume "$work/haproxy-lock:/run/flockinit" --volume "$work/hosts:/etc/hosts"
wait_for 30 get http://127.0.0.1:8080/
expect "haproxy finds nginx by its host name" "$(get http://127.0.0.1/)" "$(get http://127.0.0.1:8080/)"

echo 'not a directive' >"$work/bad.cfg"
validate() {
  podman run --rm --network none --volume "$work/hosts:/etc/hosts" "$@" --entrypoint /usr/sbin/haproxy \
    localhost/exported-haproxy -c -f /etc/haproxy/haproxy.cfg >/dev/null 2>&1 && echo passes || echo fails
}
expect "the example's init container tells a good configuration from a bad one" "passes fails" \
  "$(validate) $(validate --volume "$work/bad.cfg:/etc/haproxy/haproxy.cfg")"

serve redis redis
redis_cli=(in_pod chroot "$debian" redis-cli)
wait_for 30 "${redis_cli[@]}" ping
expect "redis saves to its own directory" OK "$("${redis_cli[@]}" save)"
expect "it runs as its own user" "$(chroot "$debian" id -u redis)" "$(ps -p "$(child_of redis redis-server)" -o uid= | xargs)"

serve hello hello
wait_for 30 get http://127.0.0.1:8081/
expect "the musl program knows its user" "hello from nobody" "$(get http://127.0.0.1:8081/)"

serve old-etcd etcd --volume "$work/etcd-data:/var/lib/etcd"
wait_for 30 etcdctl put writer old-etcd
serve new-etcd etcd --volume "$work/etcd-data:/var/lib/etcd"
wait_for 30 logged new-etcd "waiting for the lock"
podman stop --time 60 old-etcd >/dev/null
wait_for 30 etcdctl endpoint health
expect "Debian's etcd hands over" old-etcd "$(etcdctl get --print-value-only writer)"
podman stop --time 60 nginx haproxy redis hello new-etcd >/dev/null

# With a network of its own, whose rules end with it.
network_tool() {
  podman run --rm --interactive --network container:rules --cap-add net_admin,net_raw localhost/exported-iptables "$@"
}

podman run --detach --name rules --network none localhost/flockinit --pause >/dev/null
for back_end in nft legacy; do
  build_image --layers --build-arg BASE=localhost/debian --build-arg BACK_END=$back_end -t localhost/exported-iptables \
    -f "$root/deploy/examples/iptables.Dockerfile" "$root/deploy/examples"
  has_no_shell iptables
  rule="-A OUTPUT -p tcp -m tcp --dport 443 -m comment --comment $back_end -j DNAT --to-destination 10.0.0.1:6443"
  printf '*nat\n%s\nCOMMIT\n' "$rule" | network_tool iptables-restore --noflush
  expect "iptables keeps a rule of kube-proxy's kind in the $back_end back end" "$rule" \
    "$(network_tool "iptables-$back_end-save" </dev/null | grep -e ^-A)"
done
expect "ipset knows protocols and services by name" "add ports 10.0.0.1,tcp:443" \
  "$(printf '%s\n' 'create ports hash:ip,port' 'add ports 10.0.0.1,tcp:https' save | network_tool ipset restore | grep ^add)"
podman stop --time 60 rules >/dev/null

echo "the builder's token" >"$work/token"
messages=$(build_image --secret "id=token,src=$work/token" -t localhost/exported-secret -f "$root/tests/containers/secret.Dockerfile" \
  "$root/tests/containers" 2>&1)
expect "one message names a build's secrets" "/run/secrets /srv/app/.npmrc" \
  "$(grep 'leaving out' <<<"$messages" | grep -o '/run/secrets\|/srv/app/.npmrc' | xargs)"
files=$(podman image mount localhost/exported-secret)
expect "they stay out of the image, and their neighbour goes in" "$files/srv/app/index" "$(grep -rl "the builder's" "$files"/{run,srv})"
podman image unmount localhost/exported-secret >/dev/null
