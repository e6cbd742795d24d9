# One revision of the controller manager, on a node with kubeadm's files. To roll out the next,
# add a copy with another metadata.name and the next --revision, and follow docs/kubernetes.md.
apiVersion: v1
kind: Pod
metadata:
  name: kube-controller-manager-r1
  namespace: kube-system
  labels: {component: kube-controller-manager, tier: control-plane}
spec:
  hostNetwork: true
  priorityClassName: system-node-critical
  priority: 2000001000 # a graceful node shutdown reads only this, and would stop the pod with ordinary ones
  containers:
    - name: kube-controller-manager
      image: localhost/flockinit-control-plane:1 # from control-plane.Dockerfile, with a tag for each revision
      env:
        - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
      args:
        - --revision=1
        - --ready=https://127.0.0.1:10257/healthz # it has no /readyz, and runs its controllers only as the leader
        - --holder=$(POD_NAME)
        - /var/lib/flockinit/kube-controller-manager.lock
        - /usr/local/bin/kube-controller-manager
        - --bind-address=127.0.0.1
        - --kubeconfig=/etc/kubernetes/controller-manager.conf
        - --authentication-kubeconfig=/etc/kubernetes/controller-manager.conf
        - --authorization-kubeconfig=/etc/kubernetes/controller-manager.conf
        - --leader-elect=true
        - --client-ca-file=/etc/kubernetes/pki/ca.crt
        - --cluster-name=kubernetes
        - --cluster-signing-cert-file=/etc/kubernetes/pki/ca.crt
        - --cluster-signing-key-file=/etc/kubernetes/pki/ca.key
        - --controllers=*,bootstrapsigner,tokencleaner
        - --requestheader-client-ca-file=/etc/kubernetes/pki/front-proxy-ca.crt
        - --root-ca-file=/etc/kubernetes/pki/ca.crt
        - --service-account-private-key-file=/etc/kubernetes/pki/sa.key
        - --use-service-account-credentials=true
      # The other probe would reach the old revision, so this one holds it back.
      startupProbe:
        exec: {command: [/flockinit, --started]}
        periodSeconds: 2
        timeoutSeconds: 15
        failureThreshold: 1000000
      livenessProbe:
        httpGet: {scheme: HTTPS, host: 127.0.0.1, port: 10257, path: /healthz}
        periodSeconds: 10
        timeoutSeconds: 15
        failureThreshold: 26 # 250 s for its own start
      resources:
        requests: {cpu: 200m}
      volumeMounts:
        - {name: locks, mountPath: /var/lib/flockinit}
        - {name: kubeconfig, mountPath: /etc/kubernetes/controller-manager.conf, readOnly: true}
        - {name: pki, mountPath: /etc/kubernetes/pki, readOnly: true}
  volumes:
    - {name: locks, hostPath: {path: /var/lib/flockinit, type: DirectoryOrCreate}}
    - {name: kubeconfig, hostPath: {path: /etc/kubernetes/controller-manager.conf, type: File}}
    - {name: pki, hostPath: {path: /etc/kubernetes/pki, type: Directory}}
