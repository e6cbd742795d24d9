# shellcheck shell=bash disable=SC2154
# Part of scripts/test-exports: what the jobs are written with.

# inside PROGRAM ARG...: runs in the root that is under test.
inside() {
  env -i PATH=/usr/sbin:/usr/bin HOME=/tmp "$(command -v chroot)" --userspec "${as:-0:0}" "$scratch/root" /flockinit --no-lock "$@"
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
