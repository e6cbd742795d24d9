"""Pod manifests, and those that real kubeadm writes. Nothing here needs a kubelet."""

import functools
import json
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "deploy/examples"
PATCHES = sorted((ROOT / "deploy/kubeadm/patches").iterdir())
KUBEADM_CONFIG = (ROOT / "tests/cluster/kubeadm.yaml").read_text()
# An emulated node needs these. They also lengthen the startup probes that kubeadm writes.
GUEST_TIMEOUTS = "timeouts: {controlPlaneComponentHealthCheck: 10m, kubernetesAPICall: 5m}"
COMPONENTS = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"]

Json = dict[str, Any]


def run(*words: str | Path) -> str:
    result = subprocess.run(words, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise RuntimeError(f"{words} exited with {result.returncode}: {result.stdout}{result.stderr}")
    return result.stdout


@functools.cache
def as_json(manifest: str) -> str:
    words = ["kubectl", "patch", "--local", "-f", "-", "-p", "{}", "-o", "json"]
    return subprocess.run(words, input=manifest, stdout=subprocess.PIPE, text=True, check=True).stdout


def load(manifest: Path) -> Json:
    pod: Json = json.loads(as_json(manifest.read_text()))
    return pod


def container_of(pod: Json) -> Json:
    container: Json = pod["spec"]["containers"][0]
    return container


def fill(directory: Path, files: Iterable[Path]) -> Path:
    """Makes a directory of patches. Of two files with one name, the later one wins."""
    directory.mkdir(parents=True, exist_ok=True)
    for file in files:
        shutil.copy(file, directory)
    return directory


def write_config(
    path: Path, version: str, patches: Path, cluster_settings: str = "", timeouts: str = GUEST_TIMEOUTS
) -> Path:
    text = KUBEADM_CONFIG.replace("skipPhases:", f"patches: {{directory: {patches}}}\n{timeouts}\nskipPhases:")
    path.write_text(text.replace("kubernetesVersion: v1.33.4", f"kubernetesVersion: v{version}\n{cluster_settings}"))
    return path


def generate(phases: Iterable[str], patches: Iterable[Path]) -> dict[str, Json]:
    """The manifests that these phases of `kubeadm init` would write with these patch files."""
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        config = write_config(scratch / "kubeadm.yaml", "1.34.3", fill(scratch / "patches", patches), timeouts="")
        for phase in phases:
            words = ["kubeadm", "init", "phase", *phase.split(), "--config", str(config), "--dry-run"]
            run("env", f"KUBEADM_INIT_DRYRUN_DIR={scratch}/out", *words)
        return {path.stem: load(path) for path in (scratch / "out").rglob("*.yaml")}


def write_encryption_config(path: Path, letter: str) -> Path:
    """For an API server that reads and writes Secrets only with the key that is made of this letter."""
    keys = [{"name": "key", "secret": f"{letter * 42}A="}]
    resources = [{"resources": ["secrets"], "providers": [{"aescbc": {"keys": keys}}]}]
    kind = {"apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration"}
    path.write_text(json.dumps(kind | {"resources": resources}))
    return path
