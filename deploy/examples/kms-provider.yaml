# A static pod of your own that serves a Unix socket, here an encryption provider. The patch
# kube-apiserver-kms+json.yaml makes the API server wait for it.
apiVersion: v1
kind: Pod
metadata:
  name: kms-provider
  namespace: kube-system
spec:
  hostNetwork: true
  priorityClassName: system-node-critical
  priority: 2000001000 # a graceful node shutdown reads only this, and would stop the pod with ordinary ones
  containers:
    - name: kms-provider
      image: localhost/kms-provider:1 # yours
      command:
        - /flockinit
        - /run/flockinit/kms-provider.lock
        - /usr/local/bin/kms-provider
        - /run/kms/kms.sock
      volumeMounts:
        - {name: flockinit, mountPath: /flockinit, readOnly: true}
        - {name: locks, mountPath: /run/flockinit}
        - {name: socket, mountPath: /run/kms}
  volumes:
    - {name: flockinit, hostPath: {path: /opt/flockinit/flockinit, type: File}}
    - {name: locks, hostPath: {path: /run/flockinit, type: DirectoryOrCreate}}
    - {name: socket, hostPath: {path: /run/kms, type: DirectoryOrCreate}}
