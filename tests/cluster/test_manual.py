"""The procedures of docs/kubernetes.md for three nodes, on real etcd members. scripts/test-trials runs this."""

import json
import os
import re
import shutil
import subprocess
import textwrap
import threading
from pathlib import Path

import test_trials
from manifests import ROOT, run
from test_trials import FLOCKINIT, MEMBERS, Pod, ask_etcd, health_of, soon, status

setUpModule = test_trials.setUpModule
LOOP = textwrap.dedent(re.search(r"^ +nodes=.*?^ +END\n", (ROOT / "docs/kubernetes.md").read_text(), re.M | re.S)[0])


def etcdctl(member, *words):
    return run("etcdctl", f"--endpoints=127.0.0.1:{member}2379", *words)


class ThreeNodes(test_trials.EtcdCluster):
    """A manifest holds the arguments of a Pod, and a thread plays the kubelet of all three nodes."""

    def node(self, member):
        return Path(self.directory, f"node{member}").resolve()

    def lock(self, member):
        return str(self.node(member) / "var/lib/flockinit/etcd.lock")

    def manifest(self, member, number, directory="manifests"):
        return self.node(member) / "etc/kubernetes" / directory / f"etcd-r{number}.yaml"

    def prepare(self, member, number, options=(), **settings):
        definition = [self.lock(member), number, health_of(member), self.command(member, **settings), options]
        self.manifest(member, number, ".").write_text(json.dumps(definition))

    def stage(self, member, number):
        self.manifest(member, number, ".").rename(self.manifest(member, number))

    def unstage(self, member, number):
        self.manifest(member, number).rename(self.manifest(member, number, "."))

    def start_members(self):
        self.pods, is_over = {}, threading.Event()
        for member in MEMBERS:
            for directory in ["etc/kubernetes/manifests", "var/lib/flockinit", "containers"]:
                (self.node(member) / directory).mkdir(parents=True)
            self.prepare(member, 1)
            self.stage(member, 1)
        kubelet = threading.Thread(target=self.follow_manifests, args=[is_over], daemon=True)
        kubelet.start()
        self.addCleanup(kubelet.join)
        self.addCleanup(is_over.set)
        soon("revision 1 is current", lambda: self.currents() == [1, 1, 1])

    def follow_manifests(self, is_over):
        while not is_over.wait(0.1):
            wanted = set(Path(self.directory).glob("*/etc/kubernetes/manifests/*"))
            for path in wanted - self.pods.keys():
                self.pods[path] = Pod(*json.loads(path.read_text()))
            for path in self.pods.keys() - wanted:
                self.pods.pop(path).remove()
            for path, pod in self.pods.items():
                node = path.parents[3]
                (node / "draft").write_text(str(pod.containers[-1].init))
                (node / "draft").rename(node / "containers" / f"{path.stem}-{node.name}")
        for pod in self.pods.values():
            pod.remove()

    def currents(self):
        return [status(self.lock(member)).get("current_revision") for member in MEMBERS]

    def paste_loop(self, number):
        places = {"NODES": str(self.node(1).parent), "PATH": f"{ROOT}/tests/cluster/stand-ins:{os.environ['PATH']}"}
        words = ["bash", "-c", LOOP.replace("new=2", f"new={number}")]
        return subprocess.run(words, env=os.environ | places, capture_output=True, text=True, check=False)

    def test_the_loop_halts_at_a_bad_node_and_only_the_last_member_needs_no_trial(self):
        newer = os.environ["NEWER_ETCD"]
        for member in MEMBERS:
            self.prepare(member, 2, program=newer, authority="ca.crt" if member == 2 else "etcd/ca.crt")
        result = self.paste_loop(2)
        self.assertEqual((result.returncode, result.stdout.splitlines()[-1:]), (1, ["halted at node2"]), result)
        self.assertEqual((self.currents(), status(self.lock(2)).get("failed_revision")), ([2, 1, 1], 2))

        self.manifest(2, 2).unlink()
        for member in MEMBERS:
            self.prepare(member, 3, ["--trial=0"] if member == 3 else [], program=newer)
        for _ in range(2):
            result = self.paste_loop(3)
            self.assertEqual(result.stdout.splitlines()[-1:], ["revision 3 is current on every node"], result)
        self.assertEqual(
            sorted(path.name for path in Path(self.directory).glob("**/manifests/*")), ["etcd-r3.yaml"] * 3
        )

    def test_a_node_with_only_a_retired_revision_serves_again_under_a_higher_number(self):
        self.prepare(1, 2, ["--trial=0"])
        self.stage(1, 2)
        self.unstage(1, 1)
        soon("revision 2 is current", lambda: self.currents()[0] == 2)
        self.unstage(1, 2)
        self.stage(1, 1)
        soon("nothing serves", lambda: not status(self.lock(1))["found"])
        self.assertIn("revision 2 is current", status(self.lock(1))["msg"])
        self.prepare(1, 3, ["--trial=0"])
        self.stage(1, 3)
        soon("it serves", lambda: status(self.lock(1)).get("state") == "running")

    def test_a_backup_is_restored_and_a_member_is_removed(self):
        self.stop_writing()
        etcdctl(1, "snapshot", "save", f"{self.directory}/backup")
        ask_etcd(1, "put", key="later", value="written")
        for member in MEMBERS:
            self.unstage(member, 1)
        for member in MEMBERS:
            soon("its lock is free", lambda member=member: not status(self.lock(member))["found"])
            shutil.rmtree(f"{self.directory}/m{member}")
            kept = ("--name", "--data-dir", "--initial-")
            flags = [word for word in self.command(member) if word.startswith(kept)]
            run("etcdctl", "snapshot", "restore", f"{self.directory}/backup", *flags)
        for member in MEMBERS:
            self.stage(member, 1)
        run(FLOCKINIT, "--timeout=60s", *(f"--wait-for={health_of(member)}" for member in MEMBERS), "--no-command")
        self.assertEqual([status(self.lock(member))["state"] for member in MEMBERS], ["running"] * 3)
        self.assertNotIn("kvs", ask_etcd(1, "range", key="later"))

        [line] = [line for line in etcdctl(1, "member", "list").splitlines() if " m3," in line]
        # etcd refuses until its members have been connected for five seconds.
        words = ["etcdctl", "--endpoints=127.0.0.1:12379", "member", "remove", line.split(",")[0]]
        soon("it is removed", lambda: subprocess.run(words, capture_output=True, check=False).returncode == 0)
        self.assertNotIn(" m3,", etcdctl(1, "member", "list"))
        self.members = MEMBERS[:2]
        self.start_writing()
