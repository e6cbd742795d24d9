# etcd under flockinit, and nothing else.
FROM localhost/flockinit
COPY . /
RUN ["/flockinit", "--check", "/etcd"]
USER 65532:65532
ENTRYPOINT ["/flockinit", "/shared/etcd.lock", "/etcd", "--data-dir=/shared/data"]
