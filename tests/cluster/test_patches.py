"""What the patches change in the manifests of real kubeadm. scripts/test-patches runs this, with no kubelet."""

import subprocess
import unittest

from manifests import COMPONENTS, EXAMPLES, PATCHES, container_of, generate, load

PHASES = ["etcd local", "control-plane all"]
ENDPOINT = "kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint"


class Patches(unittest.TestCase):
    maxDiff = None

    def test_only_the_command_and_our_mounts_differ(self):
        originals, patched = generate(PHASES, []), generate(PHASES, PATCHES)
        self.assertEqual(sorted(patched), COMPONENTS)
        for name, wanted in originals.items():
            container = container_of(wanted)
            first_word, places = ("/flockinit", []) if name == "etcd" else (name, [f"/usr/local/sbin/{name}"])
            ours = [first_word, f"--holder={name}", f"/run/flockinit/{name}.lock", f"/usr/local/bin/{name}"]
            # kubeadm's flags and the user's come after this one, and the last value wins.
            flags = ["--shutdown-watch-termination-grace-period=2s"] if name == "kube-apiserver" else []
            container["command"][:1] = ours + flags
            container["volumeMounts"] += [
                *({"name": "flockinit", "mountPath": place, "readOnly": True} for place in [*places, "/flockinit"]),
                {"name": "flockinit-locks", "mountPath": "/run/flockinit"},
            ]
            wanted["spec"]["volumes"] += [
                {"name": "flockinit", "hostPath": {"path": "/opt/flockinit/flockinit", "type": "File"}},
                {"name": "flockinit-locks", "hostPath": {"path": "/run/flockinit", "type": "DirectoryOrCreate"}},
            ]
            self.assertEqual(patched[name], wanted)

    def test_the_revision_example_has_kubeadms_annotation_and_its_time_to_start(self):
        kubeadms = generate(["control-plane apiserver"], [])["kube-apiserver"]
        ours = load(EXAMPLES / "kube-apiserver-revision.yaml")
        self.assertEqual(ours["metadata"]["annotations"][ENDPOINT], kubeadms["metadata"]["annotations"][ENDPOINT])
        startup, liveness = container_of(kubeadms)["startupProbe"], container_of(ours)["livenessProbe"]
        self.assertGreaterEqual(
            (liveness["failureThreshold"] - 1) * liveness["periodSeconds"],
            startup["initialDelaySeconds"] + startup["failureThreshold"] * startup["periodSeconds"],
        )

    def test_the_revision_examples_have_kubeadms_priority_a_tag_and_a_check_on_this_node(self):
        priority = generate(["etcd local"], [])["etcd"]["spec"]["priority"]
        for name in [*(f"{component}-revision" for component in COMPONENTS), "validated-haproxy"]:
            pod = load(EXAMPLES / f"{name}.yaml")
            container = container_of(pod)
            self.assertEqual(pod["spec"]["priority"], priority)
            self.assertRegex(container["image"], r":\d+$")
            self.assertRegex(" ".join(container.get("command", container["args"])), r"--ready=\w+:(//)?127\.0\.0\.1:")

    def test_kubeadm_refuses_patches_together_with_config(self):
        config = EXAMPLES.parents[1] / "tests/cluster/kubeadm.yaml"
        words = ["kubeadm", "init", "phase", "etcd", "local", "--dry-run", "--config", config, "--patches", EXAMPLES]
        result = subprocess.run(words, capture_output=True, text=True, check=False)
        self.assertIn("can not mix '--config' with arguments [patches]", result.stderr)
