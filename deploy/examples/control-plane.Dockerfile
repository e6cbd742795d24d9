# A control plane with no shell. The build context holds the four components and etcdctl in usr/local/bin/.
ARG BASE=docker.io/library/debian:stable
FROM ${BASE} AS build
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates
COPY usr/local/bin /usr/local/bin
COPY --from=localhost/flockinit-export /flockinit /flockinit-export /
# A missing program or library, or the wrong architecture, fails the build and not a node.
RUN ["/flockinit-export", "/out", "/usr/local/bin/etcd", "/usr/local/bin/etcdctl", "/usr/local/bin/kube-apiserver", \
     "/usr/local/bin/kube-controller-manager", "/usr/local/bin/kube-scheduler"]

FROM scratch
COPY --from=build /out /
ENV PATH=/usr/local/bin
ENTRYPOINT ["/flockinit"]
