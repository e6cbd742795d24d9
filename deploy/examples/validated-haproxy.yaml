# A revision whose configuration is checked by haproxy itself. If that fails, the pod never begins to wait,
# `--standby` cannot pass, and the old revision is never stopped.
apiVersion: v1
kind: Pod
metadata:
  name: haproxy-r2
  namespace: kube-system
spec:
  hostNetwork: true
  initContainers:
    - name: validate
      image: localhost/exported-haproxy # from export.Dockerfile
      command: [/usr/sbin/haproxy, -c, -f, /etc/haproxy/haproxy.cfg]
      terminationMessagePolicy: FallbackToLogsOnError
      volumeMounts:
        - {name: configuration, mountPath: /etc/haproxy, readOnly: true}
  containers:
    - name: haproxy
      image: localhost/exported-haproxy
      command: [/flockinit, --holder=haproxy-r2, /run/flockinit/haproxy.lock, /usr/sbin/haproxy, -db, -f, /etc/haproxy/haproxy.cfg]
      startupProbe:
        exec: {command: [/flockinit, --started]}
        periodSeconds: 2
        failureThreshold: 1000000
      volumeMounts:
        - {name: configuration, mountPath: /etc/haproxy, readOnly: true}
        - {name: locks, mountPath: /run/flockinit}
  volumes:
    - {name: configuration, hostPath: {path: /etc/haproxy/r2, type: Directory}}
    - {name: locks, hostPath: {path: /run/flockinit, type: DirectoryOrCreate}}
