"""Static pods on the test node. This runs there, in the guest that scripts/test-cluster boots."""

import http.client
import json
import re
import ssl
import subprocess
import urllib.request
from pathlib import Path

from manifests import EXAMPLES, PATCHES, ROOT, Json, container_of, fill, load, run, write_config
from readiness import answers_ready, wait_until

KUBERNETES = Path("/etc/kubernetes")
MANIFESTS = KUBERNETES / "manifests"
WITH_FLOCKINIT = KUBERNETES / "patches"
ETCD_PROBES = ROOT / "tests/cluster/etcd-probes+json.yaml"
TASKS = ["ctr", "-n", "k8s.io", "tasks"]
SHIPPED_BINARY = ROOT / "dist/amd64/flockinit"
CONTAINERS = Path("/run/containerd/io.containerd.runtime.v2.task/k8s.io")


def install_kubernetes(version: str) -> None:
    run("install", "-t", "/usr/local/bin", *(ROOT / f"kubernetes-{version}").iterdir())


def install_flockinit() -> None:
    run("install", "-D", SHIPPED_BINARY, "/opt/flockinit/flockinit")
    fill(WITH_FLOCKINIT, [*PATCHES, ETCD_PROBES])


def make_node() -> None:
    install_kubernetes("1.34.3")
    install_flockinit()
    run("kubeadm", "init", "--config", write_config(KUBERNETES / "kubeadm.yaml", "1.34.3", WITH_FLOCKINIT))


def kubectl(*words: str) -> str:
    return run("kubectl", "-n", "kube-system", *words)


def mount(pod: Json, host_path: str, path: str) -> None:
    name = f"extra-{len(pod['spec']['volumes'])}"
    pod["spec"]["volumes"].append({"name": name, "hostPath": {"path": host_path}})
    container_of(pod)["volumeMounts"].append({"name": name, "mountPath": path})


def revision(name: str, number: int = 1) -> tuple[Json, list[str]]:
    """The example API server under another name, and its command line without the wrapper."""
    pod = load(EXAMPLES / "kube-apiserver-revision.yaml")
    pod["metadata"]["name"] = name
    words = container_of(pod)["args"]
    words[words.index("--revision=1")] = f"--revision={number}"
    return pod, words[words.index("/usr/local/bin/kube-apiserver") :]


def api_is_ready() -> bool:
    trust = ssl.create_default_context(cafile="/etc/kubernetes/pki/ca.crt")
    return answers_ready(http.client.HTTPSConnection("node1", 6443, timeout=15, context=trust))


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
        hidden = MANIFESTS / ".hidden"
        hidden.write_text(text)
        hidden.rename(pod.manifest)
        return pod

    def remove(self) -> None:
        self.manifest.unlink(missing_ok=True)

    def remove_and_wait(self) -> None:
        self.remove()
        wait_until(f"{self.name} is gone", lambda: not self.pid())

    def status(self) -> Json:
        """The status of its first container."""
        try:
            with urllib.request.urlopen("http://127.0.0.1:10255/pods") as response:
                pods = json.load(response)["items"] or []
        except OSError:
            return {}  # the kubelet is still starting
        ours = (pod for pod in pods if pod["metadata"]["name"] == f"{self.name}-node1")
        return next((status for pod in ours for status in pod["status"].get("containerStatuses", [])), {})

    def wait_until_ready(self) -> None:
        wait_until(f"{self.name} is Ready", lambda: self.status().get("ready"))

    def pid(self) -> int | None:
        """The node's id for PID 1 of its running container."""
        for container in CONTAINERS.glob("*"):
            try:
                annotations = json.loads((container / "config.json").read_text())["annotations"]
                pid = int((container / "init.pid").read_text())
            except (OSError, ValueError):
                continue  # it is being created or removed
            kind, pod = (annotations[f"io.kubernetes.cri.{key}"] for key in ("container-type", "sandbox-name"))
            if (kind, pod) == ("container", f"{self.name}-node1") and Path(f"/proc/{pid}/exe").exists():
                return pid
        return None

    def program_under_flockinit(self) -> str | None:
        """The program that flockinit supervises as PID 1 of the container, if it does."""
        pid = self.pid()
        try:
            is_ours = Path(f"/proc/{pid}/exe").read_bytes() == SHIPPED_BINARY.read_bytes()
            is_init = re.search(r"NSpid:.*\t1\n", Path(f"/proc/{pid}/status").read_text())
            programs = [str(Path(f"/proc/{child}/exe").readlink()) for child in children(pid or 0)]
        except OSError:
            return None  # it is not running
        return programs[0] if is_ours and is_init and len(programs) == 1 else None

    def log(self) -> str:
        files = sorted(Path("/var/log/pods").glob(f"kube-system_{self.name}-node1_*/*/*.log"))
        return "".join(file.read_text(errors="replace") for file in files)

    def wait_for_log(self, text: str) -> None:
        wait_until(f"{self.name} logs {text!r}", lambda: text in self.log())


def children(pid: int) -> list[int]:
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def container_id(pod: StaticPod) -> str:
    name: str = wait_until(f"{pod.name} has a container", lambda: pod.status().get("containerID"))
    return name.split("//")[1]


def execute(pod: StaticPod, *command: str) -> subprocess.CompletedProcess[str]:
    words = [*TASKS, "exec", "--exec-id", "test", container_id(pod), *command]
    return subprocess.run(words, capture_output=True, text=True, check=False)


def standby(pod: StaticPod) -> subprocess.CompletedProcess[str]:
    return execute(pod, "/flockinit", "--standby")


def is_on_standby(pod: StaticPod) -> bool:
    return standby(pod).returncode == 0


def stop(pod: StaticPod) -> None:
    """This is what `crictl stop --timeout 60` asks of the runtime."""
    run(*TASKS, "kill", "--signal", "SIGTERM", container_id(pod))
