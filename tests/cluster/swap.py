"""Measures how long /readyz fails while the kubelet replaces an API server, as for kubeadm and for a revision."""

import subprocess
import time
from collections.abc import Callable
from functools import partial

from manifests import container_of, load
from node import StaticPod, api_is_ready, is_on_standby, make_node, revision, stop
from readiness import wait_until

GRACE_FLAG = "--shutdown-watch-termination-grace-period=2s"
ROUNDS = 2


def measure(title: str, old: StaticPod, replace: Callable[[], object]) -> None:
    wait_until("the API server is ready", api_is_ready)
    old.wait_until_ready()
    pid = old.pid()
    with subprocess.Popen(["kubectl", "get", "namespaces", "--watch"], stdout=subprocess.PIPE) as watcher:
        assert watcher.stdout and watcher.stdout.readline()
        replace()
        wait_until("/readyz fails", lambda: not api_is_ready(), pause=0.3)
        start = time.monotonic()
        wait_until("the old server has ended", lambda: old.pid() != pid, pause=0.3)
        ended = time.monotonic() - start
        wait_until("the new one is ready", api_is_ready, pause=0.3)
        print(f"{title}: the old server ended after {ended:.0f} s, and the outage was {time.monotonic() - start:.0f} s")
        watcher.kill()


def measure_kubeadms_swaps() -> None:
    """kubeadm replaces a manifest by one of the same name. The old pod's flags decide how it ends."""
    pod = StaticPod("kube-apiserver")
    patched = load(pod.manifest)
    words = container_of(patched)["command"]
    unlocking = [words[0], "--unlock-on-port-free=6443", *(word for word in words[1:] if word != GRACE_FLAG)]
    for _ in range(ROUNDS):
        for title, following in [("with the patch", unlocking), ("with --unlock-on-port-free and no flag", words)]:
            container_of(patched)["command"] = following
            measure(f"kubeadm's swap, {title}", pod, lambda: StaticPod.add(patched))
    pod.remove_and_wait()


def add_revision(number: int) -> StaticPod:
    definition = revision(f"kube-apiserver-r{number}", number)[0]
    container_of(definition)["args"][:0] = ["--trial=5s", "--ready-timeout=10m"]
    return StaticPod.add(definition)


def measure_revisions() -> None:
    old = add_revision(1)
    old.wait_for_log("is now current")
    for number in range(2, ROUNDS + 2):
        new = add_revision(number)
        wait_until("the new revision is on standby", partial(is_on_standby, new))
        measure("a revision", old, partial(stop, old))
        # Otherwise we have measured a fall-back.
        new.wait_for_log("is now current")
        old.remove_and_wait()
        old = new


make_node()
# These would compete with the API server for the two emulated processors.
for name in ["kube-controller-manager", "kube-scheduler"]:
    StaticPod(name).remove_and_wait()
measure_kubeadms_swaps()
measure_revisions()
