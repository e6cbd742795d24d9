"""The roll-out of docs/kubernetes.md on a real kubelet. It makes a node of its own if the other tests have not."""

import json
import os
import signal
import subprocess
import unittest

from manifests import COMPONENTS, EXAMPLES, container_of, run, write_encryption_config
from node import (
    KUBERNETES,
    SHIPPED_BINARY,
    StaticPod,
    api_is_ready,
    container_id,
    execute,
    is_on_standby,
    kubectl,
    make_node,
    mount,
    revision,
    standby,
    stop,
)
from readiness import wait_until

ETCDCTL_FILES = {"cacert": "ca.crt", "cert": "peer.crt", "key": "peer.key"}


def status():
    words = [SHIPPED_BINARY, "--logging-format=json", "--status", "/var/lib/flockinit/kube-apiserver.lock"]
    return json.loads(subprocess.run(words, capture_output=True, check=False).stdout)


def await_service_by(pod):
    wait_until(f"{pod.name} holds the lock", lambda: status().get("holder") == f"{pod.name}-node1")
    wait_until("the API server is ready", api_is_ready)


def assert_idle(test, pod, why):
    wait_until(f"{pod.name} says that it {why}", lambda: why in standby(pod).stdout)
    test.assertEqual((standby(pod).returncode, pod.program_under_flockinit()), (1, None))


class FallingBack(unittest.TestCase):
    def make_node(self):
        make_node()
        # The patches keep a record, and put flockinit at the same path in every container.
        for pod in map(StaticPod, COMPONENTS):
            self.assertIn(f"has the lock /run/flockinit/{pod.name}.lock already", standby(pod).stdout)
            status = run("/opt/flockinit/flockinit", "--status", f"/run/flockinit/{pod.name}.lock")
            self.assertIn(f"running, in container {container_id(pod)[:13]}: ", status)
        for name in COMPONENTS[:0:-1]:
            StaticPod(name).remove()
        StaticPod("kube-apiserver").remove_and_wait()

    def test_1_the_etcd_example_takes_the_place_of_kubeadms(self):
        if not (KUBERNETES / "pki").exists():
            self.make_node()
        StaticPod("etcd").remove_and_wait()
        etcd = StaticPod.add(EXAMPLES / "etcd-revision.yaml")
        etcd.wait_for_log("revision 1 is now current")
        certificates = [f"--{kind}=/etc/kubernetes/pki/etcd/{name}" for kind, name in ETCDCTL_FILES.items()]
        self.assertIn("node1", execute(etcd, "etcdctl", *certificates, "member", "list").stdout)

    def test_2_the_old_api_server_returns_after_a_successor_with_a_bad_flag(self):
        old = StaticPod.add(EXAMPLES / "kube-apiserver-revision.yaml")
        # An earlier test may have made it current already.
        await_service_by(old)
        wait_until("it is current", lambda: status().get("current_revision") == 1)
        self.assertIn("Not a control plane node", run("kubeadm", "upgrade", "node", "phase", "control-plane"))
        definition = revision("kube-apiserver-typo", 2)[0]
        container_of(definition)["args"].append("--no-such-flag")
        new = StaticPod.add(definition)
        wait_until("the new revision is on standby", lambda: is_on_standby(new))

        stop(old)
        new.wait_for_log("unknown flag: --no-such-flag")
        old.wait_for_log("fell back to revision 1, since revision 2 did not pass its trial")
        await_service_by(old)
        assert_idle(self, new, "counts as failed")
        self.assertEqual((status()["current_revision"], status()["failed_revision"]), (1, 2))

    def test_3_it_returns_after_a_successor_that_is_never_ready(self):
        old, definition = StaticPod("kube-apiserver-r1"), revision("kube-apiserver-unready", 3)[0]
        container_of(definition)["args"].insert(0, "--ready-timeout=90s")
        container_of(definition)["args"].append("--encryption-provider-config=/encryption.json")
        # It has no provider for the Secrets that are stored as they are.
        write_encryption_config(KUBERNETES / "encryption.json", "A")
        mount(definition, str(KUBERNETES / "encryption.json"), "/encryption.json")
        kubectl("create", "secret", "generic", "stored")
        new = StaticPod.add(definition)
        wait_until("the new revision is on standby", lambda: is_on_standby(new))

        stop(old)
        ending = wait_until("it has been stopped", lambda: new.status().get("lastState", {}).get("terminated"))
        self.assertEqual(ending["exitCode"], 124)
        self.assertRegex(ending["message"], "/readyz is not ready: .*status 500.*revision 1 takes over")
        old.wait_for_log("fell back to revision 1, since revision 3 did not pass its trial")
        await_service_by(old)
        new.remove_and_wait()

    def test_4_forgotten_manifests_never_serve_again(self):
        definition = revision("kube-apiserver-r4", 4)[0]
        # An emulated node is slow.
        container_of(definition)["args"][:0] = ["--trial=20s", "--ready-timeout=10m"]
        new = StaticPod.add(definition)
        wait_until("the new revision is on standby", lambda: is_on_standby(new))
        stop(StaticPod("kube-apiserver-r1"))
        new.wait_for_log("revision 4 is now current")
        await_service_by(new)

        pid = new.pid()
        os.kill(pid, signal.SIGKILL)
        wait_until("the kubelet has restarted it", lambda: new.pid() not in (None, pid))
        await_service_by(new)
        for name in ["kube-apiserver-r1", "kube-apiserver-typo"]:
            assert_idle(self, StaticPod(name), "is retired")

    def test_5_the_other_examples_become_current(self):
        for name in ["kube-controller-manager", "kube-scheduler"]:
            pod = StaticPod.add(EXAMPLES / f"{name}-revision.yaml")
            pod.wait_for_log("revision 1 is now current")
            pod.remove_and_wait()


class AfterAReboot(unittest.TestCase):
    def test_1_the_current_revision_serves_and_the_forgotten_ones_idle(self):
        await_service_by(StaticPod("kube-apiserver-r4"))
        for name in ["kube-apiserver-r1", "kube-apiserver-typo"]:
            assert_idle(self, StaticPod(name), "is retired")

    def test_2_a_reset_leaves_the_revision_files_which_must_go_by_hand(self):
        first = [SHIPPED_BINARY, "-n", "--revision=1", "/var/lib/flockinit/kube-apiserver.lock", "/bin/true"]
        run("kubeadm", "reset", "--force")
        with self.assertRaisesRegex(RuntimeError, "revision 1 is retired"):
            run(*first)
        self.assertNotIn("holder", status())
        run("sh", "-c", "rm /var/lib/flockinit/*.revision")
        run(*first)
