# One revision of the API server, on a node with kubeadm's certificates. To roll out the next,
# add a copy with another metadata.name and the next --revision, and follow docs/kubernetes.md.
apiVersion: v1
kind: Pod
metadata:
  name: kube-apiserver-r1
  namespace: kube-system
  labels: {component: kube-apiserver, tier: control-plane}
  annotations: # kubeadm ignores this without a kube-apiserver.yaml; see docs/kubernetes.md before a reset
    kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint: 192.0.2.1:6443
spec:
  hostNetwork: true
  priorityClassName: system-node-critical
  priority: 2000001000 # a graceful node shutdown reads only this, and would stop the pod with ordinary ones
  containers:
    - name: kube-apiserver
      image: localhost/flockinit-control-plane:1 # from control-plane.Dockerfile, with a tag for each revision
      # There is no `ports`: the kubelet would reject a second pod with the same entry.
      env:
        - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
      args:
        - --revision=1
        - --ready=https://127.0.0.1:6443/readyz # never a load balancer, where another node would answer
        - --holder=$(POD_NAME)
        - --wait-port-free=6443
        - --unlock-on-port-free=6443
        - /var/lib/flockinit/kube-apiserver.lock
        - /usr/local/bin/kube-apiserver
        - --advertise-address=192.0.2.1 # this node's address
        - --secure-port=6443
        - --shutdown-watch-termination-grace-period=2s
        - --allow-privileged=true
        - --authorization-mode=Node,RBAC
        - --enable-admission-plugins=NodeRestriction
        - --enable-bootstrap-token-auth=true
        - --client-ca-file=/etc/kubernetes/pki/ca.crt
        - --tls-cert-file=/etc/kubernetes/pki/apiserver.crt
        - --tls-private-key-file=/etc/kubernetes/pki/apiserver.key
        - --etcd-servers=https://127.0.0.1:2379
        - --etcd-cafile=/etc/kubernetes/pki/etcd/ca.crt
        - --etcd-certfile=/etc/kubernetes/pki/apiserver-etcd-client.crt
        - --etcd-keyfile=/etc/kubernetes/pki/apiserver-etcd-client.key
        - --kubelet-client-certificate=/etc/kubernetes/pki/apiserver-kubelet-client.crt
        - --kubelet-client-key=/etc/kubernetes/pki/apiserver-kubelet-client.key
        - --kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname
        - --proxy-client-cert-file=/etc/kubernetes/pki/front-proxy-client.crt
        - --proxy-client-key-file=/etc/kubernetes/pki/front-proxy-client.key
        - --requestheader-allowed-names=front-proxy-client
        - --requestheader-client-ca-file=/etc/kubernetes/pki/front-proxy-ca.crt
        - --requestheader-extra-headers-prefix=X-Remote-Extra-
        - --requestheader-group-headers=X-Remote-Group
        - --requestheader-username-headers=X-Remote-User
        - --service-account-issuer=https://kubernetes.default.svc.cluster.local
        - --service-account-key-file=/etc/kubernetes/pki/sa.pub
        - --service-account-signing-key-file=/etc/kubernetes/pki/sa.key
        - --service-cluster-ip-range=10.96.0.0/12
      # The other two probes would reach the old revision, so this one holds them back.
      startupProbe:
        exec: {command: [/flockinit, --started]}
        periodSeconds: 2
        timeoutSeconds: 15
        failureThreshold: 1000000
      livenessProbe:
        httpGet: {scheme: HTTPS, host: 127.0.0.1, port: 6443, path: /livez}
        periodSeconds: 10
        timeoutSeconds: 15
        failureThreshold: 26 # 250 s for the API server's own start
      readinessProbe:
        httpGet: {scheme: HTTPS, host: 127.0.0.1, port: 6443, path: /readyz}
        periodSeconds: 1
        timeoutSeconds: 15
      resources:
        requests: {cpu: 250m}
      volumeMounts:
        - {name: locks, mountPath: /var/lib/flockinit}
        - {name: pki, mountPath: /etc/kubernetes/pki, readOnly: true}
  volumes:
    - {name: locks, hostPath: {path: /var/lib/flockinit, type: DirectoryOrCreate}}
    - {name: pki, hostPath: {path: /etc/kubernetes/pki, type: Directory}}
