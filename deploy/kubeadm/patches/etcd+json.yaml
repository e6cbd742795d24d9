# Runs etcd under flockinit. docs/kubernetes.md has the procedure.
#
# This is a JSON patch, because a strategic merge of `command` would drop every flag. The lock is in /run/flockinit,
# because any user could take it first in the world-writable /run/lock.
#
# Our words replace the first one, and kubeadm's flags follow them.
- op: replace
  path: /spec/containers/0/command/0
  value: /flockinit
- op: add
  path: /spec/containers/0/command/1
  value: --holder=etcd
- op: add
  path: /spec/containers/0/command/2
  value: /run/flockinit/etcd.lock
- op: add
  path: /spec/containers/0/command/3
  value: /usr/local/bin/etcd

- op: add
  path: /spec/volumes/-
  value: {name: flockinit, hostPath: {path: /opt/flockinit/flockinit, type: File}}
- op: add
  path: /spec/containers/0/volumeMounts/-
  value: {name: flockinit, mountPath: /flockinit, readOnly: true}
- op: add
  path: /spec/volumes/-
  value: {name: flockinit-locks, hostPath: {path: /run/flockinit, type: DirectoryOrCreate}}
- op: add
  path: /spec/containers/0/volumeMounts/-
  value: {name: flockinit-locks, mountPath: /run/flockinit}
