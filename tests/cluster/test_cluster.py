"""flockinit under a real kubelet. scripts/test-cluster runs this on the node."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
import unittest
from pathlib import Path

from node import (
    EXAMPLES,
    MANIFESTS,
    StaticPod,
    api_is_ready,
    children,
    container_of,
    load,
    mount,
    revision,
    run,
    wait_until,
)

COMPONENTS = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"]
KUBEADM_CONFIG = Path("/etc/kubernetes/kubeadm.yaml")
FLOCKINIT = Path("/opt/flockinit/flockinit")


def kubectl(*words):
    return run("kubectl", "-n", "kube-system", *words)


def generate(phase, patches):
    """The manifests that kubeadm would write with these patch files."""
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        (scratch / "patches").mkdir()
        for patch in patches:
            shutil.copy(patch, scratch / "patches")
        config = scratch / "kubeadm.yaml"
        config.write_text(KUBEADM_CONFIG.read_text().replace("/etc/kubernetes/patches", f"{scratch}/patches"))
        run(
            "env",
            f"KUBEADM_INIT_DRYRUN_DIR={scratch}/out",
            "kubeadm",
            "init",
            "phase",
            *phase,
            "--config",
            config,
            "--dry-run",
        )
        return {path.stem: load(path) for path in (scratch / "out").rglob("*.yaml")}


def time_to_start(container):
    """The least time that the probes leave to a component after any wait for its lock."""
    liveness = container["livenessProbe"]
    return (liveness["failureThreshold"] - 1) * liveness["periodSeconds"]


class ClusterTest(unittest.TestCase):
    def add(self, definition):
        pod = StaticPod.add(definition)
        self.addCleanup(pod.remove_and_wait)
        return pod

    def assert_flockinit_is_pid_1(self, pod, program):
        pid = pod.pid()
        self.assertRegex(Path(f"/proc/{pid}/status").read_text(), r"NSpid:.*\t1\n")
        self.assertEqual(Path(f"/proc/{pid}/exe").read_bytes(), FLOCKINIT.read_bytes())
        self.assertEqual([os.readlink(f"/proc/{child}/exe") for child in children(pid)], [program])


class PatchedControlPlane(ClusterTest):
    def test_all_four_pods_are_ready_under_flockinit(self):
        for name in COMPONENTS:
            StaticPod(name).wait_until_ready()
            self.assert_flockinit_is_pid_1(StaticPod(name), f"/usr/local/bin/{name}")
            self.assertEqual(subprocess.call(["flock", "-n", f"/run/flockinit/{name}.lock", "true"]), 1)
        self.assertEqual(sorted(path.stem for path in MANIFESTS.iterdir()), COMPONENTS)

    def test_kubeadms_flags_and_its_time_to_start_are_kept(self):
        originals = generate(["control-plane", "all"], []) | generate(["etcd", "local"], [])
        for name in COMPONENTS:
            original, patched = container_of(originals[name]), container_of(load(StaticPod(name).manifest))
            start = patched["command"].index(f"/usr/local/bin/{name}")
            self.assertEqual([patched["command"][0], *patched["command"][start + 1 :]], original["command"])
            probe = original["startupProbe"]
            allowed = probe["initialDelaySeconds"] + probe["failureThreshold"] * probe["periodSeconds"]
            self.assertGreaterEqual(time_to_start(patched), allowed)
            self.assertGreaterEqual(time_to_start(container_of(revision("any")[0])), allowed)

    def test_kubeadms_wait_for_the_control_plane_passes(self):
        # The phase by itself takes no --config.
        others = "preflight,certs,kubeconfig,etcd,control-plane,kubelet-start,bootstrap-token,kubelet-finalize,addon"
        output = run("kubeadm", "init", "--config", KUBEADM_CONFIG, "--skip-phases", f"{others},show-join-command")
        self.assertIn("kube-apiserver is healthy", output)

    def test_kubectl_writes_and_reads_an_object(self):
        kubectl("create", "configmap", "greeting", "--from-literal=text=hello")
        self.assertEqual(kubectl("get", "configmap", "greeting", "-o", "jsonpath={.data.text}"), "hello")


class SmallPods(ClusterTest):
    def wrapped(self, name, image, *arguments):
        pod = load(EXAMPLES / "kms-provider.yaml")
        pod["metadata"]["name"] = name
        container_of(pod).update(image=f"localhost/{image}:1", command=["/flockinit", *arguments])
        mount(pod, "/var/log", "/var/log")
        return pod

    def test_each_failure_shows_its_cause_in_the_pods_status(self):
        no_loader = self.wrapped("no-loader", "kms-provider", "/run/flockinit/a.lock", "/kube-scheduler")
        mount(no_loader, str(Path(shutil.which("kube-scheduler")).resolve()), "/kube-scheduler")
        cases = [
            (
                self.wrapped("wrong-path", "components", "/run/flockinit/a.lock", "/usr/local/bin/etdc"),
                127,
                "/usr/local/bin/etdc: No such file",
            ),
            (no_loader, 127, "ELF loader /lib64/ld-linux-x86-64.so.2 is missing"),
            (
                self.wrapped("timeout", "components", "-w", "1", "/run/flockinit/etcd.lock", "/usr/local/bin/etcd"),
                1,
                "timed out",
            ),
        ]
        for pod, status, cause in [(self.add(pod), status, cause) for pod, status, cause in cases]:

            def ending(pod=pod):
                found = json.loads(
                    kubectl("get", "pod", f"{pod.name}-node1", "--ignore-not-found", "-o", "json") or "{}"
                )
                for container in found.get("status", {}).get("containerStatuses", []):
                    return container["state"].get("terminated") or container["lastState"].get("terminated")

            ended = wait_until(f"{pod.name} has failed", ending)
            self.assertEqual(ended["exitCode"], status)
            self.assertIn(cause, ended["message"])

    def test_go_runners_flags_give_both_copies_of_the_log(self):
        flags = ["--log-file=/var/log/events.log", "--also-stdout", "--no-lock"]
        urls = [
            "--listen-client-urls=http://127.0.0.1:22379",
            "--advertise-client-urls=http://127.0.0.1:22379",
            "--listen-peer-urls=http://127.0.0.1:22380",
        ]
        pod = self.add(self.wrapped("logging", "components", *flags, "/usr/local/bin/etcd", *urls))
        pod.wait_for_log("serving insecure client requests")

        def copies_agree():
            from_stdout = [line.split(" ", 3)[3] for line in pod.log().splitlines() if " stdout F " in line]
            return len(from_stdout) > 10 and from_stdout == Path("/var/log/events.log").read_text().splitlines()

        wait_until("the file and the kubelet's log agree", copies_agree, 20)

    def test_an_init_container_installs_flockinit(self):
        pod = self.add(EXAMPLES / "install-init-container.yaml")
        pod.wait_until_ready()
        self.assert_flockinit_is_pid_1(pod, "/usr/local/bin/etcd")


class TakingOverTheApiServer(ClusterTest):
    """Each test starts and ends with no API server. These come last, since classes run by name."""

    @classmethod
    def setUpClass(cls):
        for name in COMPONENTS[:0:-1]:
            StaticPod(name).remove()
        StaticPod("kube-apiserver").remove_and_wait()

    def add_waiting(self, name):
        pod = self.add(revision(name)[0])
        pod.wait_for_log("waiting for the lock")
        return pod

    def assert_takes_over(self, pod, end_the_holder):
        pid = pod.pid()
        end_the_holder()
        pod.wait_until_ready()
        self.assertTrue(api_is_ready())
        self.assert_flockinit_is_pid_1(pod, "/usr/local/bin/kube-apiserver")
        self.assertEqual((pod.pid(), pod.status()["restartCount"]), (pid, 0))

    def trace_signals(self, pod):
        """Returns a function that asserts that its API server got one TERM, and shut down cleanly."""
        [server] = children(pod.pid())
        words = ["strace", "-f", "-e", "trace=none", "-e", "signal=TERM", "-p", str(server)]
        tracer = self.enterContext(subprocess.Popen(words, stderr=subprocess.PIPE, text=True))
        self.addCleanup(tracer.kill)
        self.assertIn("attached", tracer.stderr.readline())

        def assert_clean_shutdown():
            trace = tracer.communicate(timeout=120)[1]
            self.assertEqual(trace.count("--- SIGTERM"), 1, trace)
            self.assertIn("exited with 0", trace.splitlines()[-1])

        return assert_clean_shutdown

    def test_a_second_revision_waits_and_takes_over(self):
        first = self.add(EXAMPLES / "kube-apiserver-revision.yaml")
        first.wait_until_ready()
        second = self.add_waiting("kube-apiserver-r2")

        def failed_probes():
            events = json.loads(
                kubectl("get", "events", "--field-selector", f"involvedObject.name={second.name}-node1", "-o", "json")
            )
            return sum(event["count"] for event in events["items"] if "is waiting for the lock" in event["message"])

        wait_until("its startup probe has failed several times", lambda: failed_probes() > 3)
        self.assertEqual((second.status()["ready"], second.status()["restartCount"]), (False, 0))

        assert_clean_shutdown = self.trace_signals(first)
        self.assert_takes_over(second, first.remove)
        assert_clean_shutdown()

        third = self.add_waiting("kube-apiserver-r3")
        self.assert_takes_over(third, lambda: os.kill(second.pid(), signal.SIGKILL))

        # With a grace period of an hour, only TERM can end it in time.
        definition = revision("kube-apiserver-r4")[0]
        definition["spec"]["terminationGracePeriodSeconds"] = 3600
        fourth = self.add(definition)
        fourth.wait_for_log("waiting for the lock")
        fourth.remove()
        wait_until("the waiting pod has ended", lambda: not fourth.pid(), 20)

    def test_kubeadm_1_6s_flock_line_runs_and_shuts_down_cleanly(self):
        definition, server = revision("self-hosted")
        container = container_of(definition)
        del container["args"], container["startupProbe"]
        container["image"] = "localhost/with-flock:1"
        container["command"] = ["/usr/bin/flock", "--exclusive", "--timeout=30", "/var/lock/api-server.lock", *server]
        mount(definition, "/var/lock", "/var/lock")
        pod = self.add(definition)
        pod.wait_until_ready()
        self.assert_flockinit_is_pid_1(pod, "/usr/local/bin/kube-apiserver")
        self.assertEqual(subprocess.call(["flock", "-n", "/var/lock/api-server.lock", "true"]), 1)
        assert_clean_shutdown = self.trace_signals(pod)
        pod.remove()
        assert_clean_shutdown()

    def test_the_api_server_waits_for_another_pods_socket(self):
        patches = [*Path("/etc/kubernetes/patches").iterdir(), EXAMPLES / "kube-apiserver-kms+json.yaml"]
        definition = generate(["control-plane", "apiserver"], patches)["kube-apiserver"]
        definition["metadata"]["name"] = "encrypting"
        # kubeadm's API server would spend the whole grace period on the kubelet's watches.
        definition["spec"]["terminationGracePeriodSeconds"] = 1
        server = self.add(definition)
        server.wait_for_log("waiting for unix:/run/kms/kms.sock")
        self.assertFalse(api_is_ready())
        self.assert_takes_over(server, lambda: self.add(EXAMPLES / "kms-provider.yaml"))


if __name__ == "__main__":
    unittest.main(verbosity=2)
