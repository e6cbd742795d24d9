"""Bad revisions of real components, with a loop in the kubelet's place. scripts/test-trials runs this."""

import base64
import itertools
import json
import os
import signal
import subprocess
import tempfile
import threading
import time
import unittest
import urllib.request
from pathlib import Path

from manifests import ROOT, run
from node import children
from readiness import wait_until
from servers import PORT, Node

FLOCKINIT = os.environ["FLOCKINIT_BIN"]
MEMBERS = [1, 2, 3]


def setUpModule():
    global node
    work = unittest.enterModuleContext(tempfile.TemporaryDirectory(dir="/var/tmp", ignore_cleanup_errors=True))
    os.chdir(work)
    node = Node(Path(work), ROOT / "target/trial-logs")


def soon(what, look):
    return wait_until(what, look, seconds=90, pause=0.1)


def status(lock):
    words = [FLOCKINIT, "--logging-format=json", "--status", lock]
    return json.loads(subprocess.run(words, capture_output=True, check=False).stdout)


class Pod:
    """A revision that is restarted `back_off` seconds after each exit, until it is removed."""

    def __init__(self, lock, number, check, command, options=()):
        timing = ["--trial=3s", "--ready-timeout=15s", "--kill-after=5s", f"--ready={check}", *options]
        self.words = [
            FLOCKINIT,
            "--search-path",
            f"--revision={number}",
            f"--holder=r{number}",
            *timing,
            lock,
            *command,
        ]
        self.back_off, self.statuses, self.is_removed = 1, [], threading.Event()
        self.containers = [node.start(self.words)]
        self.kubelet = threading.Thread(target=self.keep_running, daemon=True)
        self.kubelet.start()

    def keep_running(self):
        while True:
            self.statuses.append(self.containers[-1].process.wait())
            if self.is_removed.wait(self.back_off):
                return
            self.containers.append(node.start(self.words))

    def remove(self):
        self.is_removed.set()
        while self.kubelet.is_alive():
            self.containers[-1].remove()
            self.kubelet.join(0.1)

    def stop(self):
        os.kill(self.containers[-1].init, signal.SIGTERM)

    def log(self):
        return "".join(container.log.read_text() for container in self.containers)

    def wait_for_log(self, text):
        soon(f"{self.containers[0].log} has {text!r}", lambda: text in self.log())


class TrialTest(unittest.TestCase):
    def add(self, *definition):
        pod = Pod(*definition)
        self.addCleanup(pod.remove)
        return pod

    def roll_out(self, old, new):
        new.wait_for_log("waiting for the lock")
        old.stop()

    def assert_falls_back(self, lock, old, new, answer):
        soon("the new revision is stopped", lambda: new.statuses)
        self.assertEqual(new.statuses[0], 124)
        self.assertRegex(new.log(), f"was unready for its --ready-timeout .*{answer}.*revision 1 takes over")
        soon(
            "the old one is back", lambda: (status(lock).get("holder"), status(lock).get("state")) == ("r1", "running")
        )
        self.assertIn("fell back to revision 1", old.log())
        self.assertEqual(status(lock)["current_revision"], 1)
        new.remove()


def ask_etcd(member, verb, **fields):
    body = json.dumps({name: base64.b64encode(text.encode()).decode() for name, text in fields.items()}).encode()
    with urllib.request.urlopen(f"http://127.0.0.1:{member}2379/v3/kv/{verb}", body, timeout=2) as answer:
        return json.load(answer)


def health_of(member):
    return f"http://127.0.0.1:{member}2379/health"


class EtcdCluster(TrialTest):
    """Each test has a new cluster, and ends by looking for every write that was acknowledged."""

    members = MEMBERS

    def command(self, member, authority="etcd/ca.crt", program="etcd"):
        peer, client = f"https://127.0.0.1:{member}2380", f"http://127.0.0.1:{member}2379"
        cluster = ",".join(f"m{other}=https://127.0.0.1:{other}2380" for other in MEMBERS)
        words = f"""{program} --name=m{member} --data-dir={self.directory}/m{member} --initial-cluster={cluster}
            --listen-peer-urls={peer} --initial-advertise-peer-urls={peer} --listen-client-urls={client}
            --advertise-client-urls={client} --peer-cert-file=pki/etcd/peer.crt --peer-key-file=pki/etcd/peer.key
            --peer-client-cert-auth --peer-trusted-ca-file=pki/{authority}"""
        return words.split()

    def setUp(self):
        self.directory, self.acknowledged, self.numbers = tempfile.mkdtemp(dir="."), [], itertools.count()
        self.start_members()
        self.start_writing()

    def start_writing(self):
        self.is_done = threading.Event()
        self.writer = threading.Thread(target=self.keep_writing, daemon=True)
        self.writer.start()
        self.addCleanup(self.is_done.set)

    def stop_writing(self):
        self.is_done.set()
        self.writer.join()

    def keep_writing(self):
        for number, member in zip(self.numbers, itertools.cycle(self.members)):
            if self.is_done.wait(0.02):
                return
            try:
                ask_etcd(member, "put", key=f"key-{number}", value="written")
            except OSError:
                continue  # that member is down, or has no quorum
            self.acknowledged.append(f"key-{number}")

    def tearDown(self):
        earlier = len(self.acknowledged)
        soon("writes go on", lambda: len(self.acknowledged) > earlier + 10)
        self.stop_writing()
        for member in self.members:
            run(FLOCKINIT, "--timeout=60s", "--wait-for", health_of(member), "--no-command")
            found = ask_etcd(member, "range", key="key-", range_end="key.")["kvs"]
            self.assertEqual(set(self.acknowledged) - {base64.b64decode(pair["key"]).decode() for pair in found}, set())
        print(f"{len(self.acknowledged)} writes kept", end=" ", flush=True)


class ThreeEtcdMembers(EtcdCluster):
    def lock(self, member):
        return f"{self.directory}/m{member}.lock"

    def member(self, member, number, options=(), **settings):
        return self.add(self.lock(member), number, health_of(member), self.command(member, **settings), options)

    def start_members(self):
        self.first = {member: self.member(member, 1) for member in MEMBERS}
        for pod in self.first.values():
            pod.wait_for_log("revision 1 is now current")

    def test_a_wrong_peer_authority_never_costs_the_quorum(self):
        for member in MEMBERS[:2]:
            new = self.member(member, 2, authority="ca.crt")
            self.roll_out(self.first[member], new)
            self.assert_falls_back(self.lock(member), self.first[member], new, "/health is not ready")
            run(FLOCKINIT, "--timeout=60s", "--wait-for", health_of(member), "--no-command")

    def test_a_paused_member_does_not_become_current(self):
        new = self.member(1, 2)
        self.roll_out(self.first[1], new)
        os.kill(soon("etcd has started", lambda: children(new.containers[0].init))[0], signal.SIGSTOP)
        self.assert_falls_back(self.lock(1), self.first[1], new, "")

    def test_a_rejected_revision_retires_nobody_during_a_long_back_off(self):
        old, new = self.first[1], self.member(1, 2, ["--ready-timeout=5s"])
        old.back_off = 15
        self.roll_out(old, new)
        new.wait_for_log("is on trial")
        new.stop()
        soon(
            "it stands in, and is ready",
            lambda: status(self.lock(1)).get("stand_in_revision") and status(self.lock(1)).get("ready"),
        )
        time.sleep(4)
        old.wait_for_log("waiting for the lock")
        self.assertEqual(status(self.lock(1))["current_revision"], 1)
        new.remove()
        old.wait_for_log("fell back to revision 1")

    def test_a_start_with_no_trial_that_fails_early_changes_nothing(self):
        new = self.member(1, 2, ["--trial=0", "--env-file=/nope"])
        self.roll_out(self.first[1], new)
        soon("it has failed", lambda: new.statuses[:1] == [66])
        soon(
            "the old one is back",
            lambda: len(self.first[1].containers) > 1 and status(self.lock(1)).get("holder") == "r1",
        )
        self.assertEqual(status(self.lock(1))["current_revision"], 1)

    def test_a_broken_revision_retires_nobody_after_the_file_is_lost(self):
        self.first[1].remove()
        Path(f"{self.lock(1)}.revision").unlink()
        broken = self.member(1, 3, authority="ca.crt")
        broken.wait_for_log("is unready")
        good = self.member(1, 2)
        time.sleep(4)
        self.roll_out(broken, good)
        good.wait_for_log("revision 2 is now current")


class Kubernetes(TrialTest):
    def api_server(self, number, key):
        lock = "kube-apiserver.lock"
        return self.add(lock, number, f"https://127.0.0.1:{PORT}/readyz", node.encrypting_server(key))

    def scheduler(self, number, kubeconfig):
        words = ["kube-scheduler", "--bind-address=127.0.0.1", f"--kubeconfig={kubeconfig}"]
        return self.add("kube-scheduler.lock", number, "https://127.0.0.1:10259/readyz", words)

    def test_a_wrong_encryption_key_and_a_wrong_port_are_not_ready(self):
        old = self.api_server(1, "A")
        old.wait_for_log("revision 1 is now current")
        node.kubectl("create", "secret", "generic", "stored", "--from-literal=a=b")
        new = self.api_server(2, "B")
        self.roll_out(old, new)
        self.assert_falls_back("kube-apiserver.lock", old, new, "status 500")
        soon("the API server is ready", node.is_ready)
        self.assertEqual(node.kubectl("get", "secret", "stored", "-o", "jsonpath={.data.a}"), "Yg==")

        old = self.scheduler(1, "scheduler.conf")
        old.wait_for_log("revision 1 is now current")
        Path("wrong.conf").write_text(Path("scheduler.conf").read_text().replace(f":{PORT}", ":6444"))
        new = self.scheduler(2, "wrong.conf")
        self.roll_out(old, new)
        self.assert_falls_back("kube-scheduler.lock", old, new, "status 500")

        good = self.scheduler(3, "scheduler.conf")
        self.roll_out(old, good)
        good.wait_for_log("revision 3 is now current")
