# One revision of an etcd member that has its data already, on a node with kubeadm's certificates. To roll out
# the next, add a copy with another metadata.name and the next --revision, and follow docs/kubernetes.md.
# For another minor version of etcd, give the last member --trial=0, since the old version then cannot read the data.
apiVersion: v1
kind: Pod
metadata:
  name: etcd-r1
  namespace: kube-system
  labels: {component: etcd, tier: control-plane}
  annotations: # kubeadm reads this only while one etcd pod is on the node; see docs/kubernetes.md before a reset
    kubeadm.kubernetes.io/etcd.advertise-client-urls: https://192.0.2.1:2379
spec:
  hostNetwork: true
  priorityClassName: system-node-critical
  priority: 2000001000 # a graceful node shutdown reads only this, and would stop the pod with ordinary ones
  containers:
    - name: etcd
      image: localhost/flockinit-control-plane:1 # from control-plane.Dockerfile, with a tag for each revision
      env:
        - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
      args:
        - --revision=1
        - --ready=http://127.0.0.1:2381/health # unlike the liveness probe's URL, this fails without a quorum
        - --holder=$(POD_NAME)
        - /var/lib/flockinit/etcd.lock
        - /usr/local/bin/etcd
        - --name=node1 # this node's name, and below its address
        - --data-dir=/var/lib/etcd
        # With a mistyped data directory, etcd then exits. Otherwise it would come up Ready and empty.
        - --initial-cluster-state=existing
        - --initial-cluster=node1=https://192.0.2.1:2380
        - --initial-advertise-peer-urls=https://192.0.2.1:2380
        - --listen-peer-urls=https://192.0.2.1:2380
        - --advertise-client-urls=https://192.0.2.1:2379
        - --listen-client-urls=https://127.0.0.1:2379,https://192.0.2.1:2379
        - --listen-metrics-urls=http://127.0.0.1:2381
        - --cert-file=/etc/kubernetes/pki/etcd/server.crt
        - --key-file=/etc/kubernetes/pki/etcd/server.key
        - --client-cert-auth=true
        - --trusted-ca-file=/etc/kubernetes/pki/etcd/ca.crt
        - --peer-cert-file=/etc/kubernetes/pki/etcd/peer.crt
        - --peer-key-file=/etc/kubernetes/pki/etcd/peer.key
        - --peer-client-cert-auth=true
        - --peer-trusted-ca-file=/etc/kubernetes/pki/etcd/ca.crt
      # The other two probes would reach the old revision, so this one holds them back.
      startupProbe:
        exec: {command: [/flockinit, --started]}
        periodSeconds: 2
        timeoutSeconds: 15
        failureThreshold: 1000000
      livenessProbe:
        httpGet: {host: 127.0.0.1, port: 2381, path: "/health?exclude=NOSPACE&serializable=true"}
        periodSeconds: 10
        timeoutSeconds: 15
        failureThreshold: 26 # 250 s for etcd's own start
      readinessProbe:
        httpGet: {host: 127.0.0.1, port: 2381, path: /health}
        periodSeconds: 1
        timeoutSeconds: 15
      resources:
        requests: {cpu: 100m, memory: 100Mi}
      volumeMounts:
        - {name: locks, mountPath: /var/lib/flockinit}
        - {name: data, mountPath: /var/lib/etcd}
        - {name: pki, mountPath: /etc/kubernetes/pki/etcd, readOnly: true}
  volumes:
    - {name: locks, hostPath: {path: /var/lib/flockinit, type: DirectoryOrCreate}}
    - {name: data, hostPath: {path: /var/lib/etcd, type: Directory}}
    - {name: pki, hostPath: {path: /etc/kubernetes/pki/etcd, type: Directory}}
