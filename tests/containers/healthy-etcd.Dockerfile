# etcd with priorities and a health check, and still no shell.
FROM localhost/etcd
HEALTHCHECK CMD ["/flockinit", "--probe", "http://localhost:2379/health"]
ENTRYPOINT ["/flockinit", "--nice=5", "--ionice=best-effort:0", "/shared/etcd.lock", "/etcd", "--data-dir=/shared/data"]
