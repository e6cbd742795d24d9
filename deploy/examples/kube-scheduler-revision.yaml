# One revision of the scheduler, on a node with kubeadm's files. To roll out the next,
# add a copy with another metadata.name and the next --revision, and follow docs/kubernetes.md.
apiVersion: v1
kind: Pod
metadata:
  name: kube-scheduler-r1
  namespace: kube-system
  labels: {component: kube-scheduler, tier: control-plane}
spec:
  hostNetwork: true
  priorityClassName: system-node-critical
  priority: 2000001000 # a graceful node shutdown reads only this, and would stop the pod with ordinary ones
  containers:
    - name: kube-scheduler
      image: localhost/flockinit-control-plane:1 # from control-plane.Dockerfile, with a tag for each revision
      env:
        - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
      args:
        - --revision=1
        - --ready=https://127.0.0.1:10259/readyz # this passes once it has read the cluster, leader or not
        - --holder=$(POD_NAME)
        - /var/lib/flockinit/kube-scheduler.lock
        - /usr/local/bin/kube-scheduler
        - --bind-address=127.0.0.1
        - --kubeconfig=/etc/kubernetes/scheduler.conf
        - --authentication-kubeconfig=/etc/kubernetes/scheduler.conf
        - --authorization-kubeconfig=/etc/kubernetes/scheduler.conf
        - --leader-elect=true
      # The other probe would reach the old revision, so this one holds it back.
      startupProbe:
        exec: {command: [/flockinit, --started]}
        periodSeconds: 2
        timeoutSeconds: 15
        failureThreshold: 1000000
      livenessProbe:
        httpGet: {scheme: HTTPS, host: 127.0.0.1, port: 10259, path: /livez}
        periodSeconds: 10
        timeoutSeconds: 15
        failureThreshold: 26 # 250 s for its own start
      resources:
        requests: {cpu: 100m}
      volumeMounts:
        - {name: locks, mountPath: /var/lib/flockinit}
        - {name: kubeconfig, mountPath: /etc/kubernetes/scheduler.conf, readOnly: true}
  volumes:
    - {name: locks, hostPath: {path: /var/lib/flockinit, type: DirectoryOrCreate}}
    - {name: kubeconfig, hostPath: {path: /etc/kubernetes/scheduler.conf, type: File}}
