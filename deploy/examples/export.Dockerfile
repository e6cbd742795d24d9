# Four of Debian's servers, each in an image with no shell. Choose one with --target.
ARG BASE=docker.io/library/debian:stable
FROM ${BASE} AS build
RUN apt-get update && apt-get install -y --no-install-recommends etcd-server haproxy nginx redis-server
COPY --from=localhost/flockinit-export /flockinit /flockinit-export /
COPY haproxy.cfg /etc/haproxy/haproxy.cfg
RUN ["/flockinit-export", "/out/etcd", "/usr/bin/etcd"]
RUN ["/flockinit-export", "/out/haproxy", "--package", "haproxy"]
RUN ["/flockinit-export", "/out/nginx", "--package", "nginx", "/var/www"]
RUN ["/flockinit-export", "/out/redis", "--package", "redis-server"]

# Mount /var/lib/etcd. A second container with that volume waits for the first.
FROM scratch AS etcd
COPY --from=build /out/etcd /
ENTRYPOINT ["/flockinit", "/var/lib/etcd/flockinit.lock", "/usr/bin/etcd", "--data-dir=/var/lib/etcd/data"]

# Mount /run/flockinit.
FROM scratch AS haproxy
COPY --from=build /out/haproxy /
ENTRYPOINT ["/flockinit", "/run/flockinit/haproxy.lock", "/usr/sbin/haproxy", "-db", "-f", "/etc/haproxy/haproxy.cfg"]

FROM scratch AS nginx
COPY --from=build /out/nginx /
ENTRYPOINT ["/flockinit", "--no-lock", "/usr/sbin/nginx", "-g", "daemon off;"]

FROM scratch AS redis
COPY --from=build /out/redis /
USER redis
# This fails the build if that user could not start it.
RUN ["/flockinit", "--dry-run", "--no-lock", "/usr/bin/redis-server"]
ENTRYPOINT ["/flockinit", "--no-lock", "/usr/bin/redis-server", "/etc/redis/redis.conf", "--daemonize", "no"]
