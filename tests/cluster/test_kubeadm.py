"""The procedures of docs/kubernetes.md, on one node. The tests run by name, and each builds on the one before."""

import fcntl
import json
import shutil
import subprocess
import unittest
from pathlib import Path

from manifests import COMPONENTS, PATCHES, ROOT, fill, run, write_config
from node import (
    ETCD_PROBES,
    KUBERNETES,
    MANIFESTS,
    SHIPPED_BINARY,
    WITH_FLOCKINIT,
    StaticPod,
    api_is_ready,
    install_flockinit,
    install_kubernetes,
    kubectl,
)
from readiness import wait_until

# This stands in for no patches at all, which would leave the tests' etcd with probes that it cannot answer.
WITHOUT_FLOCKINIT = KUBERNETES / "probe-patches"


def rewrite_manifests(patches):
    run("kubeadm", "upgrade", "node", "phase", "control-plane", "--patches", patches)


class NodeTest(unittest.TestCase):
    def assert_control_plane(self, version, under_flockinit):
        for name in COMPONENTS:
            pod, wanted = StaticPod(name), f"/usr/local/bin/{name}" if under_flockinit else None

            def is_settled(pod=pod, wanted=wanted):
                return pod.pid() and pod.program_under_flockinit() == wanted and pod.status().get("ready")

            wait_until(f"{name} is Ready, and flockinit runs {wanted}", is_settled)
            if under_flockinit:
                # flock(1) opens with O_CREAT, which fs.protected_regular refuses for a rootless component's lock.
                with open(f"/run/flockinit/{name}.lock") as lock, self.assertRaises(BlockingIOError):
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        wait_until("the API server is ready", api_is_ready)
        manuals_check = "wait --for=condition=Ready pod -l tier=control-plane --field-selector spec.nodeName=node1"
        # A mirror pod may be replaced while kubectl waits for it.
        words = ["kubectl", "-n", "kube-system", *manuals_check.split()]
        wait_until("the manual's check passes", lambda: subprocess.call(words, stdout=subprocess.DEVNULL) == 0)
        self.assertEqual(sorted(path.stem for path in MANIFESTS.glob("*.yaml")), COMPONENTS)
        self.assertEqual(json.loads(kubectl("get", "--raw", "/version"))["gitVersion"][:7], f"v{version}")

    def assert_data_is_kept(self):
        self.assertEqual(kubectl("get", "configmap", "greeting", "-o", "jsonpath={.data.text}"), "hello")


class LifeOfANode(NodeTest):
    def test_1_init(self):
        install_kubernetes("1.33.4")
        install_flockinit()
        patches = fill(KUBERNETES / "first-patches", [*PATCHES, ETCD_PROBES])
        run("kubeadm", "init", "--config", write_config(KUBERNETES / "kubeadm.yaml", "1.33.4", patches))
        self.assert_control_plane("1.33.4", under_flockinit=True)
        kubectl("create", "configmap", "greeting", "--from-literal=text=hello")

    def test_2_etcd_answers_to_its_own_name(self):
        container = StaticPod("etcd").status()["containerID"].removeprefix("containerd://")
        answer = run("ctr", "-n", "k8s.io", "tasks", "exec", "--exec-id", "version", container, "etcd", "--version")
        self.assertIn("etcd Version", answer)

    def test_3_upgrade(self):
        install_kubernetes("1.34.3")
        words = ["--yes", "--ignore-preflight-errors=all", "--skip-phases=addon", "--patches", WITH_FLOCKINIT]
        run("kubeadm", "upgrade", "apply", "v1.34.3", *words)
        run("systemctl", "restart", "kubelet")
        self.assert_control_plane("1.34.3", under_flockinit=True)
        self.assert_data_is_kept()

    def test_4_removal(self):
        rewrite_manifests(fill(WITHOUT_FLOCKINIT, [ETCD_PROBES]))
        self.assert_control_plane("1.34.3", under_flockinit=False)
        for directory in ["/opt/flockinit", "/run/flockinit"]:
            shutil.rmtree(directory)
        self.assertEqual([path for path in MANIFESTS.iterdir() if "flockinit" in path.read_text()], [])
        self.assert_data_is_kept()

    def test_5_an_adoption_without_the_binary_is_rolled_back(self):
        config = KUBERNETES / "upgrade.yaml"
        settings = {"node": {"patches": {"directory": str(WITH_FLOCKINIT)}}, "timeouts": {"upgradeManifests": "1m"}}
        config.write_text(
            json.dumps({"apiVersion": "kubeadm.k8s.io/v1beta4", "kind": "UpgradeConfiguration"} | settings)
        )
        before = {path: path.read_text() for path in MANIFESTS.iterdir()}
        with self.assertRaisesRegex(RuntimeError, "rolled|recover"):
            run("kubeadm", "upgrade", "node", "phase", "control-plane", "--config", config)
        self.assertEqual({path: path.read_text() for path in MANIFESTS.iterdir()}, before)
        self.assert_control_plane("1.34.3", under_flockinit=False)
        self.assert_data_is_kept()

    def test_6_adoption_keeps_the_version_and_can_be_repeated(self):
        install_flockinit()
        rewrite_manifests(WITH_FLOCKINIT)
        self.assert_control_plane("1.34.3", under_flockinit=True)
        pids = [StaticPod(name).pid() for name in COMPONENTS]
        run(SHIPPED_BINARY, "--install", "/opt/flockinit/flockinit")
        rewrite_manifests(WITH_FLOCKINIT)
        self.assertEqual([StaticPod(name).pid() for name in COMPONENTS], pids)
        self.assert_data_is_kept()


class Rootless(NodeTest):
    def test_components_that_are_not_root_need_the_tmpfiles_file(self):
        gate = "featureGates: {RootlessControlPlane: true}"
        config = write_config(KUBERNETES / "rootless.yaml", "1.34.3", WITH_FLOCKINIT, gate)
        for phase in ["control-plane all", "etcd local"]:
            run("kubeadm", "init", "phase", *phase.split(), "--config", config)
        StaticPod("kube-scheduler").wait_for_log("unable to open the lock /run/flockinit/kube-scheduler.lock")

        shutil.copy(ROOT / "deploy/kubeadm/flockinit-rootless.conf", "/etc/tmpfiles.d")
        run("systemd-tmpfiles", "--create", "flockinit-rootless.conf")
        wait_until("no component is root", lambda: all(map(is_unprivileged, COMPONENTS)))
        self.assert_control_plane("1.34.3", under_flockinit=True)


class AfterAReboot(NodeTest):
    def test_the_control_plane_comes_back_without_root(self):
        self.assert_control_plane("1.34.3", under_flockinit=True)
        self.assertEqual(list(filter(is_unprivileged, COMPONENTS)), COMPONENTS)
        self.assertIn("held by etcd (", run(SHIPPED_BINARY, "--status", "/run/flockinit/etcd.lock"))
        self.assertEqual(
            subprocess.call(["runuser", "-u", "nobody", "--", "test", "-r", "/run/flockinit/etcd.lock"]), 1
        )
        self.assert_data_is_kept()


def is_unprivileged(name):
    pid = StaticPod(name).pid()
    return pid and Path(f"/proc/{pid}").stat().st_uid != 0
