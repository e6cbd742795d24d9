# Makes the API server wait for the socket of kms-provider.yaml. Put it beside the patches from
# deploy/kubeadm/patches: by its name, kubeadm applies it after kube-apiserver+json.yaml.
- op: add
  path: /spec/containers/0/command/1
  value: --wait-for=unix:/run/kms/kms.sock

# Leave these out if your ClusterConfiguration's extraVolumes already mount the directory.
- op: add
  path: /spec/volumes/-
  value: {name: kms-socket, hostPath: {path: /run/kms, type: DirectoryOrCreate}}
- op: add
  path: /spec/containers/0/volumeMounts/-
  value: {name: kms-socket, mountPath: /run/kms}
