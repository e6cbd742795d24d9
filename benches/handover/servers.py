"""Real etcd and API servers, on the loopback of a network namespace that we have to ourselves."""

import http.client
import itertools
import json
import os
import re
import signal
import ssl
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path

from manifests import run, write_encryption_config
from readiness import answers_ready, wait_until

EXAMPLE = Path(__file__).resolve().parents[2] / "deploy/examples/kube-apiserver-revision.yaml"
ADDRESS, PORT = "192.0.2.1", 6443
GRACE_FLAG = "--shutdown-watch-termination-grace-period"
# The kubelet's default time between TERM and KILL.
GRACE_SECONDS = 30


def moment_when(what: str, is_true: Callable[[], object]) -> float:
    wait_until(what, is_true, seconds=120, pause=0.02)
    return time.monotonic()


def someone_waits_for_a_lock() -> bool:
    """Our /proc shows only the processes of the benchmark."""
    return "-> FLOCK" in Path("/proc/locks").read_text()


class Container:
    """A command that is PID 1 of a namespace of its own, and is stopped as the kubelet would stop it."""

    def __init__(self, words: Sequence[str], log: Path) -> None:
        self.log = log
        with log.open("w") as output:
            unshare = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
            self.process = subprocess.Popen([*unshare, *words], stdout=output, stderr=output)
        children = Path(f"/proc/{self.process.pid}/task/{self.process.pid}/children")
        # A start that fails can end before we have seen its PID 1.
        moment_when(f"{log.name} has a PID 1", lambda: self.process.poll() is not None or children.read_text())
        pid = children.read_text() if self.process.returncode is None else ""
        self.init = int(pid) if pid else None
        self.killer = threading.Timer(GRACE_SECONDS, self.process.kill)

    def stop(self) -> None:
        assert self.init, f"{self.log.name} has ended already"
        os.kill(self.init, signal.SIGTERM)
        self.killer.start()

    def remove(self) -> None:
        self.killer.cancel()
        self.process.kill()
        self.process.wait()
        moment_when(f"{self.log.name} is gone", lambda: not (self.init and Path(f"/proc/{self.init}").exists()))

    def moment_of_start(self) -> float:
        """When its API server announced its version, which is among the first things that it does."""
        line = next(line for line in self.log.read_text().splitlines() if "] Version: v" in line)
        stamp = datetime.strptime(f"{datetime.now().year}{line[1:21]}", "%Y%m%d %H:%M:%S.%f")
        return stamp.timestamp() - time.time() + time.monotonic()


class Node:
    """Has kubeadm's certificates and a running etcd, and starts API servers."""

    def __init__(self, work: Path, logs: Path) -> None:
        self.work, self.logs, self.pki, self.numbers = work, logs, work / "pki", itertools.count()
        for words in (
            "ip link set lo up",
            f"ip address add {ADDRESS}/32 dev lo",
            f"kubeadm init phase certs all --cert-dir {self.pki} --apiserver-advertise-address {ADDRESS}"
            " --kubernetes-version 1.34.3",
            f"kubeadm init phase kubeconfig all --cert-dir {self.pki} --apiserver-advertise-address {ADDRESS}"
            f" --kubeconfig-dir {work} --kubernetes-version 1.34.3",
        ):
            subprocess.run(words.split(), check=True, stdout=subprocess.DEVNULL)
        self.trust = ssl.create_default_context(cafile=self.pki / "ca.crt")
        self.trust.load_cert_chain(self.pki / "apiserver-kubelet-client.crt", self.pki / "apiserver-kubelet-client.key")
        Container(["etcd", f"--data-dir={work}/etcd"], logs / "etcd.log")

    def server_words(self, authorization: str, flags: Sequence[str]) -> list[str]:
        """The server has the example's flags, but for a plain etcd and this authorization."""
        listed = re.findall(r"^ +- (--\S+)", EXAMPLE.read_text().partition("/bin/kube-apiserver")[2], re.MULTILINE)
        kept = [flag for flag in listed if not flag.startswith((GRACE_FLAG, "--etcd-", "--authorization-mode"))]
        words = [flag.replace("/etc/kubernetes/pki", str(self.pki)) for flag in kept]
        words += ["--etcd-servers=http://127.0.0.1:2379", f"--authorization-mode={authorization}", *flags]
        return ["kube-apiserver", *words]

    def start(self, words: Sequence[str]) -> Container:
        return Container(words, self.logs / f"server-{next(self.numbers):03}.log")

    def start_server(self, wrapper: Sequence[str], flags: Sequence[str] = ()) -> Container:
        """It lets any client watch, and so refuses anonymous ones."""
        return self.start([*wrapper, *self.server_words("AlwaysAllow", flags)])

    def encrypting_server(self, key: str) -> list[str]:
        """It answers an anonymous /readyz, as kubeadm's does. With another's key, it is alive and never ready."""
        config = write_encryption_config(self.work / f"encryption-{key}.json", key)
        return self.server_words("Node,RBAC", [f"--encryption-provider-config={config}"])

    def kubectl(self, *words: str) -> str:
        return run("kubectl", "--kubeconfig", self.work / "super-admin.conf", *words)

    def connect(self) -> http.client.HTTPSConnection:
        return http.client.HTTPSConnection(ADDRESS, PORT, timeout=2, context=self.trust)

    def is_ready(self) -> bool:
        return answers_ready(self.connect())

    def open_watch(self) -> http.client.HTTPSConnection:
        """Without resourceVersion=0, a server on etcd 3.4 can answer 200 and then an ERROR event."""
        connection = self.connect()
        connection.request("GET", "/api/v1/namespaces?watch=true&resourceVersion=0")
        event = json.loads(connection.getresponse().readline())
        if event.get("type") != "ADDED":
            raise RuntimeError(f"the watch did not open: {event}")
        return connection
