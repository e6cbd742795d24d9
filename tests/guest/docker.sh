#!/bin/bash
# Runs in the guest: both of Docker's builders build Dockerfile.scratch. scripts/test-release fills /share.
set -euo pipefail
mkdir -p /etc/docker
echo '{"bridge": "none", "iptables": false}' >/etc/docker/daemon.json
systemctl start docker
docker load --quiet --input /share/builder.tar
for buildkit in 0 1; do
  DOCKER_BUILDKIT=$buildkit docker build --quiet --network none --build-arg BUILDER=localhost/warm-builder \
    -f /share/context/Dockerfile.scratch -t "flockinit:$buildkit" /share/context
  docker run --name "run-$buildkit" --network none "flockinit:$buildkit" --version >"/share/version-$buildkit"
  docker cp "run-$buildkit:/flockinit" "/share/flockinit-$buildkit"
done

(cd /share/with-dist && bash /share/readme-line)
docker cp "$(docker create localhost/flockinit-export):/flockinit" /share/flockinit-from-dist

# Docker's own init is replaced as docs/migrating.md says.
cp /share/flockinit-1 "$(realpath "$(command -v docker-init)")"
docker version --format '{{range .Server.Components}}{{.Name}} {{.Version}}{{println}}{{end}}' >/share/components
docker run --init --network none flockinit:1 --no-lock /flockinit --version >/share/version-under-init
