# Runs kube-apiserver under flockinit. docs/kubernetes.md has the procedure.
#
# This is a JSON patch, because a strategic merge of `command` would drop every flag. The lock is in /run/flockinit,
# because any user could take it first in the world-writable /run/lock.
#
# kubeadm needs command[0] to stay "kube-apiserver", so flockinit is mounted under that name, first on
# the image's PATH. Our words go in after it, and kubeadm's flags follow them.
- op: add
  path: /spec/containers/0/command/1
  value: --holder=kube-apiserver
- op: add
  path: /spec/containers/0/command/2
  value: /run/flockinit/kube-apiserver.lock
- op: add
  path: /spec/containers/0/command/3
  value: /usr/local/bin/kube-apiserver
# Without this, an open watch keeps the old server alive until KILL, and the kubelet starts the new one only then.
# The flag needs Kubernetes 1.27. A value in your extraArgs comes later, and so wins.
- op: add
  path: /spec/containers/0/command/4
  value: --shutdown-watch-termination-grace-period=2s

- op: add
  path: /spec/volumes/-
  value: {name: flockinit, hostPath: {path: /opt/flockinit/flockinit, type: File}}
- op: add
  path: /spec/containers/0/volumeMounts/-
  value: {name: flockinit, mountPath: /usr/local/sbin/kube-apiserver, readOnly: true}
- op: add
  path: /spec/containers/0/volumeMounts/-
  value: {name: flockinit, mountPath: /flockinit, readOnly: true}
- op: add
  path: /spec/volumes/-
  value: {name: flockinit-locks, hostPath: {path: /run/flockinit, type: DirectoryOrCreate}}
- op: add
  path: /spec/containers/0/volumeMounts/-
  value: {name: flockinit-locks, mountPath: /run/flockinit}
