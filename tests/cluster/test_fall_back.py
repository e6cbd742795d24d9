"""The roll-out of docs/roll-out.md on a real kubelet. It makes a node of its own if the other tests have not."""

import subprocess
import unittest

from manifests import COMPONENTS, EXAMPLES, container_of, run, write_config
from node import StaticPod, api_is_ready, revision
from readiness import wait_until
from test_kubeadm import KUBERNETES, WITH_FLOCKINIT, install_flockinit, install_kubernetes

TASKS = ["ctr", "-n", "k8s.io", "tasks"]


def container_id(pod):
    return wait_until(f"{pod.name} has a container", lambda: pod.status().get("containerID")).split("//")[1]


def standby(pod):
    words = [*TASKS, "exec", "--exec-id", "standby", container_id(pod), "/flockinit", "--standby"]
    return subprocess.run(words, capture_output=True, text=True, check=False)


class FallingBack(unittest.TestCase):
    def make_node(self):
        install_kubernetes("1.34.3")
        install_flockinit()
        run("kubeadm", "init", "--config", write_config(KUBERNETES / "kubeadm.yaml", "1.34.3", WITH_FLOCKINIT))
        # The patches keep a record, and put flockinit at the same path in every container.
        for pod in map(StaticPod, COMPONENTS):
            self.assertIn(f"has the lock /run/flockinit/{pod.name}.lock already", standby(pod).stdout)
            status = run("/opt/flockinit/flockinit", "--status", f"/run/flockinit/{pod.name}.lock")
            self.assertIn(f"running, in container {container_id(pod)[:13]}: ", status)
        for name in COMPONENTS[:0:-1]:
            StaticPod(name).remove()
        StaticPod("kube-apiserver").remove_and_wait()

    def test_the_old_api_server_returns_after_a_successor_with_a_bad_flag(self):
        if not (KUBERNETES / "pki").exists():
            self.make_node()
        old = StaticPod.add(EXAMPLES / "kube-apiserver-revision.yaml")
        self.addCleanup(old.remove_and_wait)
        old.wait_until_ready()
        definition = revision("kube-apiserver-typo")[0]
        container_of(definition)["args"].append("--no-such-flag")
        new = StaticPod.add(definition)
        self.addCleanup(new.remove_and_wait)
        wait_until("the new revision is on standby", lambda: standby(new).returncode == 0)

        # This is what `crictl stop --timeout 60` asks of the runtime.
        run(*TASKS, "kill", "--signal", "SIGTERM", container_id(old))
        new.wait_for_log("unknown flag: --no-such-flag")
        old.wait_for_log("fell back to kube-apiserver-r1-node1")
        wait_until("the API server is ready again", api_is_ready)
        old.wait_until_ready()
        self.assertEqual(old.status()["restartCount"], 1)
        self.assertIn("remove kube-apiserver-typo-node1", old.log())

        # The broken revision now waits, and would take the lock at the next restart.
        wait_until("it is on standby again", lambda: standby(new).returncode == 0)
        pid = old.pid()
        new.remove_and_wait()
        self.assertEqual((old.pid(), api_is_ready()), (pid, True))
