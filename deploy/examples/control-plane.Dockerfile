# A control plane with no shell. The build context holds the four components in usr/local/bin/,
# and their loader and libraries if they need any.
ARG FLOCKINIT=localhost/flockinit:latest
FROM ${FLOCKINIT} AS flockinit

FROM scratch
COPY --from=flockinit /flockinit /flockinit
COPY . /
# A missing loader or library, or the wrong architecture, fails the build and not a node.
RUN ["/flockinit", "--check", "/usr/local/bin/etcd"]
RUN ["/flockinit", "--check", "/usr/local/bin/kube-apiserver"]
RUN ["/flockinit", "--check", "/usr/local/bin/kube-controller-manager"]
RUN ["/flockinit", "--check", "/usr/local/bin/kube-scheduler"]
ENTRYPOINT ["/flockinit"]
