# An init container hands flockinit to an image that lacks it.
apiVersion: v1
kind: Pod
metadata:
  name: scratch-etcd
  namespace: kube-system
spec:
  hostNetwork: true
  initContainers:
    - name: install-flockinit
      image: localhost/flockinit:latest # from Dockerfile.scratch
      imagePullPolicy: IfNotPresent
      args: [--install, /tools]
      volumeMounts:
        - {name: tools, mountPath: /tools}
  containers:
    - name: etcd
      image: localhost/etcd:3.4.16 # yours
      command:
        - /tools/flockinit
        - /run/flockinit/scratch-etcd.lock
        - /usr/local/bin/etcd
        - --data-dir=/data/etcd
        - --listen-client-urls=http://127.0.0.1:12379
        - --advertise-client-urls=http://127.0.0.1:12379
        - --listen-peer-urls=http://127.0.0.1:12380
      readinessProbe:
        httpGet: {host: 127.0.0.1, port: 12379, path: /health}
        periodSeconds: 1
      volumeMounts:
        - {name: tools, mountPath: /tools, readOnly: true}
        - {name: locks, mountPath: /run/flockinit}
        - {name: data, mountPath: /data}
  volumes:
    - {name: tools, emptyDir: {}}
    - {name: locks, hostPath: {path: /run/flockinit, type: DirectoryOrCreate}}
    - {name: data, emptyDir: {}}
