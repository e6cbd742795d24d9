"""Replaces one API server pod with another, and measures the outage at /readyz.

scripts/bench-handover runs this on the test node, and docs/performance.md explains it.
"""

import argparse
import itertools
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from node import Json, StaticPod, api_is_ready, container_of, mount, revision, wait_until
from timeline import Handover, draw

# Not 6443, so that the only watch is the one that we open.
PORT = 6444
LOCK = "/run/flockinit/benchmark.lock"
GRACE_FLAG = "--shutdown-watch-termination-grace-period"
# How long both pods exist before the old one is removed.
OVERLAP_SECONDS = 5
TARGET = 1.15


@dataclass(frozen=True)
class Wrapper:
    name: str
    words: tuple[str, ...]
    server_flags: tuple[str, ...] = ()


TINI_FLOCK = ("/tini-static", "--", "/flock", "-F", LOCK)
OURS = Wrapper("flockinit", ("/flockinit", f"--unlock-on-port-free={PORT}", f"--wait-port-free={PORT}", LOCK))
WRAPPERS = (
    Wrapper("no lock", ()),
    Wrapper("util-linux flock", ("/flock", LOCK)),
    Wrapper("tini-static -- flock -F", TINI_FLOCK),
    Wrapper("the same, with a watch grace period", TINI_FLOCK, (f"{GRACE_FLAG}=2s",)),
    OURS,
)
pod_numbers = itertools.count()


def server_command() -> list[str]:
    words = (word for word in revision("any")[1] if not word.startswith(GRACE_FLAG))
    return [word.replace("=6443", f"={PORT}") for word in words]


def pod_for(wrapper: Wrapper) -> Json:
    pod, _ = revision(f"benchmark-{next(pod_numbers)}")
    container = container_of(pod)
    for key in ("args", "startupProbe", "livenessProbe", "readinessProbe"):
        del container[key]
    container.update(image="localhost/components:1", command=[*wrapper.words, *server_command(), *wrapper.server_flags])
    mount(pod, "/opt/flockinit/flockinit", "/flockinit")
    mount(pod, "/usr/bin/tini-static", "/tini-static")
    mount(pod, "/usr/bin/flock", "/flock")
    mount(pod, "/lib/x86_64-linux-gnu", "/lib/x86_64-linux-gnu")
    return pod


def moment_when(is_ready: bool) -> float:
    deadline = time.monotonic() + 400
    while api_is_ready(PORT) != is_ready:
        if time.monotonic() > deadline:
            raise TimeoutError(f"/readyz never became {is_ready}")
        time.sleep(0.02)
    return time.monotonic()


def own_start_up() -> float:
    """Seconds from exec to /readyz, with no wrapper, no container and no predecessor."""
    command = ["kube-apiserver", *server_command()[1:]]
    started = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            return moment_when(is_ready=True) - started
        finally:
            server.terminate()


def open_watch() -> subprocess.Popen[bytes] | None:
    """A server that has only just become ready may still refuse."""
    words = ["kubectl", f"--server=https://node1:{PORT}", "get", "--raw", "/api/v1/namespaces?watch=true"]
    watch = subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    first_line = watch.stdout.readline() if watch.stdout else b""
    if b"ADDED" in first_line:
        return watch
    print(f"no watch yet: {first_line!r}", file=sys.stderr)
    watch.kill()
    watch.communicate()
    return None


def moment_of_last_start(pod: StaticPod) -> float:
    """When its API server announced its version, which is among the first things that it does."""
    stamp = [line for line in pod.log().splitlines() if "] Version: v" in line][-1].split()[0]
    return datetime.fromisoformat(stamp).timestamp() - time.time() + time.monotonic()


def replace(old: StaticPod, wrapper: Wrapper, with_watch: bool) -> tuple[StaticPod, Handover]:
    watch = wait_until("a watch is open", open_watch, 60) if with_watch else None
    new = StaticPod.add(pod_for(wrapper))
    wait_until(f"{new.name} has started", lambda: new.pid() or new.log())
    time.sleep(OVERLAP_SECONDS)

    removed = time.monotonic()
    old.remove()
    down = moment_when(is_ready=False)
    up = moment_when(is_ready=True)
    if watch:
        watch.kill()
        watch.communicate()
    old.remove_and_wait()
    crashed = wait_until(f"{new.name} has a status", new.status)["restartCount"] > 0
    return new, Handover(down - removed, moment_of_last_start(new) - removed, up - removed, crashed)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chart", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    for name in ("kube-scheduler", "kube-controller-manager", "kube-apiserver"):
        StaticPod(name).remove_and_wait()

    start_ups: list[float] = []
    results: dict[tuple[Wrapper, bool], list[Handover]] = {}
    for _, wrapper in itertools.product(range(arguments.runs), WRAPPERS):
        start_ups.append(own_start_up())
        pod = StaticPod.add(pod_for(wrapper))
        moment_when(is_ready=True)
        for with_watch in (False, True):
            pod, handover = replace(pod, wrapper, with_watch)
            results.setdefault((wrapper, with_watch), []).append(handover)
            print(f"{wrapper.name}, watch={with_watch}: {handover}", file=sys.stderr, flush=True)
        pod.remove_and_wait()

    start_up = statistics.median(start_ups)
    print(f"The API server's own start-up: {start_up:.1f} s ({min(start_ups):.1f} to {max(start_ups):.1f})\n")
    print("| Wrapper | Watch | Outage, s | Median / start-up | Idle, s | Removal to ready, s | Crashed |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    medians = {key: sorted(runs, key=lambda run: run.outage)[len(runs) // 2] for key, runs in results.items()}
    for (wrapper, with_watch), runs in results.items():
        median = medians[wrapper, with_watch]
        outages = ", ".join(f"{run.outage:.1f}" for run in runs)
        crashed = "yes" if any(run.crashed for run in runs) else "no"
        watch = "open" if with_watch else "none"
        idle = statistics.median(run.began - run.down for run in runs)
        ratio = median.outage / start_up
        print(f"| {wrapper.name} | {watch} | {outages} | {ratio:.2f} | {idle:.2f} | {median.up:.1f} | {crashed} |")

    groups = {
        title: {wrapper.name: medians[wrapper, with_watch] for wrapper in WRAPPERS}
        for title, with_watch in (("With a watch open", True), ("With no watch", False))
    }
    arguments.chart.write_text(draw(groups, start_up), encoding="utf-8")
    is_met = all(medians[OURS, with_watch].outage <= TARGET * start_up for with_watch in (False, True))
    print(f"\nTarget, an outage within {TARGET} times the start-up: {'met' if is_met else 'MISSED'}")
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
