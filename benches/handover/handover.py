"""Replaces one API server with another, and measures the outage at /readyz.

scripts/bench-handover runs this, and docs/performance.md explains it.
"""

import argparse
import contextlib
import itertools
import statistics
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from servers import GRACE_FLAG, PORT, Container, Node, moment_when, someone_waits_for_a_lock
from timeline import Handover, draw

FIGURES = Path(__file__).parents[2] / "docs" / "performance.md"
# Ratios vary by less than this from run to run.
TOLERANCE = 1.25
# The kubelet lists containers once a second, and restarts at once one that has run for ten minutes.
RELIST_SECONDS = 1.0
READY_TIMEOUT_SECONDS = 10


@dataclass(frozen=True)
class Wrapper:
    name: str
    words: tuple[str, ...]
    server_flags: tuple[str, ...] = ()

    def start(self, node: Node) -> Container:
        return node.start_server(self.words, self.server_flags)


TINI_FLOCK = ("tini-static", "--", "flock", "-F", "lock")
OURS = Wrapper(
    "flockinit", ("./flockinit", "--search-path", f"--unlock-on-port-free={PORT}", f"--wait-port-free={PORT}", "lock")
)
WRAPPERS = (
    Wrapper("util-linux flock", ("flock", "lock")),
    Wrapper("tini-static -- flock -F", TINI_FLOCK),
    Wrapper("the same, with a watch grace period", TINI_FLOCK, (f"{GRACE_FLAG}=2s",)),
    OURS,
)


def start_alone(node: Node, wrapper: Wrapper) -> tuple[Container, float]:
    """Returns a server with no predecessor, and the seconds that it took to be ready."""
    started = time.monotonic()
    server = wrapper.start(node)
    return server, moment_when(f"{server.log} is ready", node.is_ready) - started


def own_start_up(node: Node) -> float:
    server, seconds = start_alone(node, Wrapper("none", ()))
    server.remove()
    return seconds


def replace(node: Node, old: Container, new: Container, with_watch: bool) -> Handover:
    watch = None
    try:
        watch = node.open_watch() if with_watch else None
        moment_when(f"{new.log} waits", someone_waits_for_a_lock)
        stopped = time.monotonic()
        old.stop()
        down = moment_when(f"{old.log} is not ready", lambda: not node.is_ready())
        up = moment_when(f"{new.log} is ready", lambda: node.is_ready() or new.process.poll() is not None)
        if new.process.poll() is not None:
            raise RuntimeError(f"{new.log} ended with status {new.process.returncode}")
        return Handover(down - stopped, new.moment_of_start() - stopped, up - stopped)
    finally:
        if watch:
            watch.close()
        old.remove()


@dataclass(frozen=True)
class FallBack:
    outage: float
    # These two count from the start of the outage.
    successor_failed: float
    old_exited: float


def fall_back(node: Node) -> FallBack:
    """Stops a server whose successor has a bad flag, and restarts it as the kubelet would."""
    old, _ = start_alone(node, OURS)
    broken = node.start_server(OURS.words, ("--no-such-flag",))
    moment_when(f"{broken.log} waits", someone_waits_for_a_lock)
    old.stop()
    down = moment_when(f"{old.log} is not ready", lambda: not node.is_ready())
    failed = moment_when(f"{broken.log} fails", lambda: broken.process.poll() is not None)
    exited = moment_when(f"{old.log} exits", lambda: old.process.poll() is not None)
    time.sleep(RELIST_SECONDS)
    restarted, _ = start_alone(node, OURS)
    up = time.monotonic()
    for server in (old, broken, restarted):
        server.remove()
    if "unknown flag: --no-such-flag" not in broken.log.read_text():
        raise RuntimeError(f"{broken.log} failed for another reason")
    return FallBack(up - down, failed - down, exited - down)


def fall_back_from_unready(node: Node, number: int) -> float:
    """Rolls out this revision, which has a wrong encryption key. Returns the outage beyond --ready-timeout."""

    def start(revision: int, key: str) -> Container:
        checks = (f"--ready=https://127.0.0.1:{PORT}/readyz", f"--ready-timeout={READY_TIMEOUT_SECONDS}")
        return node.start(
            [*OURS.words[:-1], f"--revision={revision}", *checks, "revisions", *node.encrypting_server(key)]
        )

    old = start(1, "A")
    moment_when(f"{old.log} is current", lambda: node.is_ready() and Path("revisions.revision").exists())
    node.kubectl("create", "secret", "generic", f"before-{number}")
    unready = start(number, "B")
    moment_when(f"{unready.log} waits", someone_waits_for_a_lock)
    old.stop()
    down = moment_when(f"{old.log} is not ready", lambda: not node.is_ready())
    moment_when(f"{old.log} exits", lambda: old.process.poll() is not None)
    time.sleep(RELIST_SECONDS)
    restarted = start(1, "A")
    up = moment_when(f"{restarted.log} is ready", node.is_ready)
    for server in (old, unready, restarted):
        server.remove()
    if "status 500" not in unready.log.read_text() or "fell back" not in restarted.log.read_text():
        raise RuntimeError(f"{unready.log} failed for another reason")
    return up - down - READY_TIMEOUT_SECONDS


def report_unready(outages: list[float], start_up: float) -> bool:
    """Returns whether it is about as fast as the docs say."""
    row, ratio = "flockinit, falling back from a wrong key | none", statistics.median(outages) / start_up
    print(f"| {row} | --ready-timeout and {', '.join(f'{outage:.1f}' for outage in outages)} | {ratio:.2f} | | |")
    return is_as_documented(row, ratio)


def is_as_documented(row: str, ratio: float) -> bool:
    """Compares an outage, as a ratio to the start-up, with the last cell of a row in the docs."""
    line = next(line for line in FIGURES.read_text(encoding="utf-8").splitlines() if line.startswith(f"| {row} |"))
    documented = float(line.split("|")[-2])
    if ratio > documented * TOLERANCE:
        print(f"{row}: {ratio:.2f} is CLEARLY WORSE than the {documented} in the docs")
        return False
    return True


def report_fall_back(runs: list[FallBack], start_up: float) -> bool:
    """Returns whether it is about as fast as the docs say."""
    median = sorted(runs, key=lambda run: run.outage)[len(runs) // 2]
    row = "flockinit, falling back from a bad flag | none"
    outages = ", ".join(f"{run.outage:.1f}" for run in runs)
    print(f"| {row} | {outages} | {median.outage / start_up:.2f} | | |")
    print(f"\nThe successor failed after {median.successor_failed:.1f} s.")
    print(f"The old server exited after {median.old_exited:.1f} s.")
    return is_as_documented(row, median.outage / start_up)


def endure(node: Node, count: int) -> bool:
    """Hands over again and again, with a watch open every other time. Returns whether none failed."""
    outages = []
    server, _ = start_alone(node, OURS)
    for number in range(count):
        old, server = server, OURS.start(node)
        try:
            outages.append(replace(node, old, server, with_watch=number % 2 == 1).outage)
        except (OSError, RuntimeError) as error:
            print(f"hand-over {number} FAILED: {error}", flush=True)
            server.remove()
            server, _ = start_alone(node, OURS)
    print(f"{len(outages)} of {count} hand-overs worked")
    print(f"Their outage: median {statistics.median(outages):.1f} s, longest {max(outages):.1f} s")
    return len(outages) == count


def compare(node: Node, rounds: int, chart: Path) -> bool:
    """Returns whether flockinit is about as fast as the docs say."""
    start_ups: list[float] = []
    results: dict[tuple[Wrapper, bool], list[Handover]] = {}
    for _round, wrapper in itertools.product(range(rounds), WRAPPERS):
        start_ups.append(own_start_up(node))
        server, _ = start_alone(node, wrapper)
        for with_watch in (False, True):
            old, server = server, wrapper.start(node)
            results.setdefault((wrapper, with_watch), []).append(replace(node, old, server, with_watch))
        server.remove()

    fall_backs = [fall_back(node) for _ in range(rounds)]
    # These come last, since they leave Secrets that the other servers cannot read.
    from_unready = [fall_back_from_unready(node, number + 2) for number in range(rounds)]
    start_up = statistics.median(start_ups)
    print(f"The API server's own start-up: {start_up:.1f} s ({min(start_ups):.1f} to {max(start_ups):.1f})\n")
    print("| Wrapper | Watch | Outage, s | Median / start-up | Idle, s | Stop to ready, s |")
    print("| --- | --- | --- | --- | --- | --- |")
    medians = {key: sorted(runs, key=lambda run: run.outage)[len(runs) // 2] for key, runs in results.items()}
    for (wrapper, with_watch), runs in results.items():
        median = medians[wrapper, with_watch]
        outages = ", ".join(f"{run.outage:.1f}" for run in runs)
        watch = "open" if with_watch else "none"
        idle = statistics.median(run.began - run.down for run in runs)
        ratio = median.outage / start_up
        print(f"| {wrapper.name} | {watch} | {outages} | {ratio:.2f} | {idle:.2f} | {median.up:.1f} |")
    fall_back_verdicts = [report_unready(from_unready, start_up), report_fall_back(fall_backs, start_up)]

    groups = {
        title: {wrapper.name: medians[wrapper, with_watch] for wrapper in WRAPPERS}
        for title, with_watch in (("With a watch open", True), ("With no watch", False))
    }
    chart.write_text(draw(groups, start_up), encoding="utf-8")
    verdicts = [
        is_as_documented(f"{OURS.name} | {watch}", medians[OURS, watch == "open"].outage / start_up)
        for watch in ("none", "open")
    ]
    return all(verdicts + fall_back_verdicts)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("binary", "logs", "chart"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--runs", type=int, default=3, help="compare the wrappers this many times")
    parser.add_argument("--endurance", type=int, help="only make this many hand-overs with flockinit")
    arguments = parser.parse_args()
    # /tmp may be a tmpfs, which --revision refuses.
    with tempfile.TemporaryDirectory(dir="/var/tmp", ignore_cleanup_errors=True) as work, contextlib.chdir(work):
        Path("flockinit").symlink_to(arguments.binary)
        node = Node(Path(work), arguments.logs)
        own_start_up(node)  # the first start fills etcd, and so takes longer
        if arguments.endurance:
            return 0 if endure(node, arguments.endurance) else 1
        return 0 if compare(node, arguments.runs, arguments.chart) else 1


if __name__ == "__main__":
    sys.exit(main())
