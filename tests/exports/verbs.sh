# shellcheck shell=bash disable=SC2154
# Part of scripts/test-exports: what the jobs are written with.

# inside PROGRAM ARG...: runs in the root that is under test.
inside() {
  env -i PATH=/usr/sbin:/usr/bin HOME=/tmp "$(command -v chroot)" --userspec "${as:-0:0}" "$scratch/root" /flockinit --no-lock "$@"
}

# serve UNIT PROGRAM ARG...: starts a server in the background, as its unit's user. In the control, this also makes the
# directories that systemd would make. An export gets no such help.
serve() {
  local unit=$stage/usr/lib/systemd/system/$1.service user group key name
  user=$(sed -n 's/^User=//p' "$unit") group=$(sed -n 's/^Group=//p' "$unit")
  local owner
  owner=$(client id -u "${user:-root}"):$(client id -g "${group:-${user:-root}}")
  if [[ $layer == "$stage" ]]; then
    [[ ! -e $stage/usr/bin/systemd-tmpfiles ]] || inside /usr/bin/systemd-tmpfiles --create --prefix /run --prefix /var || true
    for key in Runtime:/run State:/var/lib Logs:/var/log; do
      sed -n "s/^${key%:*}Directory=//p" "$unit" | xargs -rn1 | while read -r name; do
        install -d -o "${owner%:*}" -g "${owner#*:}" "$scratch/root${key#*:}/$name"
      done
    done
  fi
  as=$owner inside "${@:2}" &
}

# Waits until a port on loopback accepts a connection.
listens() {
  wait_for 40 bash -c ": </dev/tcp/127.0.0.1/$1"
}

# client PROGRAM ARG...: runs in the stage.
client() {
  env -i PATH=/usr/sbin:/usr/bin "$(command -v chroot)" "$stage" "$@"
}

# Writes stdin to a file in the root, as a volume would provide it.
provide() {
  install -D -m 644 /dev/stdin "$scratch/root$1"
}

# Serves the root's /tmp at http://localhost:8000.
serve_files() {
  python3 -m http.server --bind 127.0.0.1 --directory "$scratch/root/tmp" 8000 &
  wait_for 10 client curl --fail http://127.0.0.1:8000/
}
