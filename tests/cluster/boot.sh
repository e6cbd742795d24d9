#!/bin/bash
# Runs in the guest at each boot: it makes the machine a node, and runs the tests. scripts/test-cluster fills /share.
set -euo pipefail
[[ $(systemd-detect-virt) == qemu && -d /share/images ]] || { echo "this runs only in the test guest" >&2 && exit 1; }
export KUBECONFIG=/etc/kubernetes/super-admin.conf
cd /share/tests/cluster

run_python() {
  python3 -B -u "$@" || { tar -czf /share/logs.tar.gz -C /var log && exit 1; }
}

run_tests() {
  run_python -m unittest --verbose --failfast "$@"
}

install_node() {
  local image
  printf '127.0.0.1 localhost\n192.0.2.1 node1\n' >/etc/hosts
  : >/etc/resolv.conf
  install -D containerd.toml /etc/containerd/config.toml
  cp kubelet.service /etc/systemd/system/
  # Every pod is on the host's network, but a node is Ready only with a network of its own.
  mkdir -p /etc/cni/net.d
  echo '{"cniVersion": "0.3.1", "name": "none", "plugins": [{"type": "loopback"}]}' >/etc/cni/net.d/none.conflist
  systemctl daemon-reload
  systemctl start containerd
  for image in /share/images/*.tar; do ctr -n k8s.io images import "$image" >/dev/null; done
  # One image has every name that kubeadm writes into the manifests.
  ctr -n k8s.io images tag localhost/components:1.33.4 localhost/etcd:3.4.16 \
    localhost/kube-{apiserver,controller-manager,scheduler}:v1.33.4 >/dev/null
  ctr -n k8s.io images tag localhost/components:1.34.3 localhost/kube-{apiserver,controller-manager,scheduler}:v1.34.3 >/dev/null
}

# kubeadm wants a default route. This one leads nowhere.
ip link add nowhere type dummy
ip address add 192.0.2.1/24 dev nowhere
ip link set nowhere up
ip route add default dev nowhere

if [[ ! -e /etc/kubernetes ]]; then
  install_node
  if [[ -e /share/only-swap ]]; then
    run_python swap.py
    exit
  elif [[ -e /share/only-fall-back ]]; then
    run_tests test_fall_back.FallingBack
  else
    run_tests test_nfs test_kubeadm.LifeOfANode test_pods.SmallPods test_kubeadm.Rootless
  fi
else
  systemctl start containerd kubelet
  if [[ -e /etc/kubernetes/manifests/kube-apiserver-r4.yaml ]]; then
    run_tests test_fall_back.AfterAReboot
    exit
  fi
  run_tests test_kubeadm.AfterAReboot test_pods.TakingOverTheApiServer test_fall_back.FallingBack
fi
systemctl reboot
sleep infinity
