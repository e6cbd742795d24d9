# A revision whose configuration is checked by haproxy itself. If that fails, the pod never begins to wait,
# `--standby` cannot pass, and the old revision is never stopped.
apiVersion: v1
kind: Pod
metadata:
  name: haproxy-r2
  namespace: kube-system
spec:
  hostNetwork: true
  priorityClassName: system-node-critical
  priority: 2000001000 # a graceful node shutdown reads only this, and would stop the pod with ordinary ones
  initContainers:
    - name: validate
      image: localhost/exported-haproxy:2 # from export.Dockerfile; with no tag, it would be pulled at each restart
      command: [/usr/sbin/haproxy, -c, -f, /etc/haproxy/haproxy.cfg]
      terminationMessagePolicy: FallbackToLogsOnError
      volumeMounts:
        - {name: configuration, mountPath: /etc/haproxy, readOnly: true}
  containers:
    - name: haproxy
      image: localhost/exported-haproxy:2
      command: [/flockinit, --revision=2, "--ready=tcp:127.0.0.1:8080", --holder=haproxy-r2, /var/lib/flockinit/haproxy.lock]
      args: [/usr/sbin/haproxy, -db, -f, /etc/haproxy/haproxy.cfg]
      startupProbe:
        exec: {command: [/flockinit, --started]}
        periodSeconds: 2
        failureThreshold: 1000000
      volumeMounts:
        - {name: configuration, mountPath: /etc/haproxy, readOnly: true}
        - {name: locks, mountPath: /var/lib/flockinit}
  volumes:
    - {name: configuration, hostPath: {path: /etc/haproxy/r2, type: Directory}}
    - {name: locks, hostPath: {path: /var/lib/flockinit, type: DirectoryOrCreate}}
