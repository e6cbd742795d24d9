"""Static pods on the test node. This runs there, through `cluster.sh run`."""

import http.client
import json
import ssl
import subprocess
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "deploy/examples"
MANIFESTS = Path("/etc/kubernetes/manifests")
TRUST = ssl.create_default_context(cafile="/etc/kubernetes/pki/ca.crt")

Json = dict[str, Any]
T = TypeVar("T")


def run(*words: str | Path) -> str:
    result = subprocess.run(words, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise RuntimeError(f"{words} exited with {result.returncode}: {result.stdout}{result.stderr}")
    return result.stdout


def wait_until(what: str, look: Callable[[], T | None], seconds: float = 180) -> T:
    deadline = time.monotonic() + seconds
    while not (found := look()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting until {what}")
        time.sleep(0.1)
    return found


def load(manifest: Path) -> Json:
    pod: Json = json.loads(run("kubectl", "patch", "--local", "-f", manifest, "-p", "{}", "-o", "json"))
    return pod


def container_of(pod: Json) -> Json:
    container: Json = pod["spec"]["containers"][0]
    return container


def mount(pod: Json, host_path: str, path: str) -> None:
    name = f"extra-{len(pod['spec']['volumes'])}"
    pod["spec"]["volumes"].append({"name": name, "hostPath": {"path": host_path}})
    container_of(pod)["volumeMounts"].append({"name": name, "mountPath": path})


def revision(name: str) -> tuple[Json, list[str]]:
    """The example API server under another name, and its command line without the wrapper."""
    pod = load(EXAMPLES / "kube-apiserver-revision.yaml")
    pod["metadata"]["name"] = name
    words = container_of(pod)["args"]
    return pod, words[words.index("/usr/local/bin/kube-apiserver") :]


def api_is_ready(port: int = 6443) -> bool:
    connection = http.client.HTTPSConnection("node1", port, timeout=2, context=TRUST)
    try:
        connection.request("GET", "/readyz")
        return connection.getresponse().status == 200
    except (OSError, http.client.HTTPException):
        return False
    finally:
        connection.close()


class StaticPod:
    """A pod's manifest, and what the kubelet knows of it, which needs no API server."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.manifest = MANIFESTS / f"{name}.yaml"

    @classmethod
    def add(cls, definition: Json | Path) -> "StaticPod":
        text = definition.read_text() if isinstance(definition, Path) else json.dumps(definition)
        pod = cls((load(definition) if isinstance(definition, Path) else definition)["metadata"]["name"])
        # The kubelet skips dot files, so it never sees half a manifest.
        draft = MANIFESTS / ".draft"
        draft.write_text(text)
        draft.rename(pod.manifest)
        return pod

    def remove(self) -> None:
        self.manifest.unlink(missing_ok=True)

    def remove_and_wait(self) -> None:
        self.remove()
        wait_until(f"{self.name} is gone", lambda: not self.pid())

    def status(self) -> Json:
        """The status of its first container."""
        with urllib.request.urlopen("http://127.0.0.1:10255/pods") as response:
            pods = json.load(response)["items"] or []
        ours = (pod for pod in pods if pod["metadata"]["name"] == f"{self.name}-node1")
        return next((status for pod in ours for status in pod["status"].get("containerStatuses", [])), {})

    def wait_until_ready(self) -> None:
        wait_until(f"{self.name} is Ready", lambda: self.status().get("ready"))

    def pid(self) -> int | None:
        """The node's id for PID 1 of its running container."""
        label = 'labels."io.kubernetes.pod.name"=={}-node1,labels."io.cri-containerd.kind"==container'
        containers = run("ctr", "-n", "k8s.io", "containers", "list", "-q", label.format(self.name)).split()
        tasks = (line.split() for line in run("ctr", "-n", "k8s.io", "tasks", "list").splitlines())
        return next((int(pid) for task, pid, state in tasks if task in containers and state == "RUNNING"), None)

    def log(self) -> str:
        files = sorted(Path("/var/log/pods").glob(f"kube-system_{self.name}-node1_*/*/*.log"))
        return "".join(file.read_text(errors="replace") for file in files)

    def wait_for_log(self, text: str) -> None:
        wait_until(f"{self.name} logs {text!r}", lambda: text in self.log())


def children(pid: int) -> list[int]:
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
