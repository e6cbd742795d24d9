"""Static pods of our own, and the examples in deploy/, on a node that has a control plane."""

import json
import os
import signal
import subprocess
import unittest
from pathlib import Path

from manifests import COMPONENTS, EXAMPLES, PATCHES, container_of, generate, load, run
from node import SHIPPED_BINARY, StaticPod, api_is_ready, children, kubectl, mount, revision
from readiness import wait_until

COMPONENTS_IMAGE = "components:1.34.3"


class ClusterTest(unittest.TestCase):
    def add(self, definition):
        pod = StaticPod.add(definition)
        self.addCleanup(pod.remove_and_wait)
        return pod

    def assert_flockinit_is_pid_1(self, pod, program):
        self.assertEqual(pod.program_under_flockinit(), program)


class SmallPods(ClusterTest):
    def wrapped(self, name, image, *arguments):
        pod = load(EXAMPLES / "kms-provider.yaml")
        pod["metadata"]["name"] = name
        container_of(pod).update(image=f"localhost/{image}", command=["/flockinit", *arguments])
        mount(pod, "/var/log", "/var/log")
        return pod

    def test_each_failure_shows_its_cause_in_the_pods_status(self):
        no_loader = self.wrapped("no-loader", "kms-provider:1", "/run/flockinit/a.lock", "/true")
        mount(no_loader, "/usr/bin/true", "/true")
        cases = [
            (
                self.wrapped("wrong-path", COMPONENTS_IMAGE, "/run/flockinit/a.lock", "/usr/local/bin/etdc"),
                127,
                "/usr/local/bin/etdc: No such file",
            ),
            (no_loader, 127, "ELF loader /lib64/ld-linux-x86-64.so.2 is missing"),
            (
                self.wrapped("timeout", COMPONENTS_IMAGE, "-w", "1", "/run/flockinit/etcd.lock", "/usr/local/bin/etcd"),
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
        pod = self.add(self.wrapped("logging", COMPONENTS_IMAGE, *flags, "/usr/local/bin/etcd", *urls))
        pod.wait_for_log("serving insecure client requests")

        def copies_agree():
            from_stdout = [line.split(" ", 3)[3] for line in pod.log().splitlines() if " stdout F " in line]
            return len(from_stdout) > 10 and from_stdout == Path("/var/log/events.log").read_text().splitlines()

        wait_until("the file and the kubelet's log agree", copies_agree, 60)

    def test_an_init_container_installs_flockinit(self):
        pod = self.add(EXAMPLES / "install-init-container.yaml")
        pod.wait_until_ready()
        self.assert_flockinit_is_pid_1(pod, "/usr/local/bin/etcd")


class TakingOverTheApiServer(ClusterTest):
    """Each test starts and ends with no API server. So these come last."""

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
        self.assertIn("held by kube-apiserver-r1-node1 (/usr/local/bin/kube-apiserver on node1) for ", second.log())
        self.assertIn(
            "kube-apiserver-r1-node1", run(SHIPPED_BINARY, "--status", "/var/lib/flockinit/kube-apiserver.lock")
        )
        holder = json.loads(
            run(SHIPPED_BINARY, "--logging-format=json", "--status", "/var/lib/flockinit/kube-apiserver.lock")
        )
        self.assertEqual(
            (holder["pid"], f"containerd://{holder['container']}"), (first.pid(), first.status()["containerID"])
        )
        self.assertTrue(Path(f"/var/log/pods/kube-system_{first.name}-node1_{holder['pod_uid']}").is_dir())

        def failed_probes(pod, text):
            events = json.loads(
                kubectl("get", "events", "--field-selector", f"involvedObject.name={pod.name}-node1", "-o", "json")
            )
            return sum(event["count"] for event in events["items"] if text in event["message"])

        definition = revision("kube-apiserver-broken")[0]
        container_of(definition)["args"].insert(0, "--env-file=/nope")
        broken = self.add(definition)
        fault = "its start will fail: unable to read the env file /nope"
        wait_until("a broken revision's probe names its fault", lambda: failed_probes(broken, fault))
        broken.remove_and_wait()

        wait_until(
            "the sound one's has failed several times", lambda: failed_probes(second, "held by kube-apiserver-r1") > 3
        )
        self.assertEqual(failed_probes(second, "will fail"), 0)
        self.assertEqual((second.status()["ready"], second.status()["restartCount"]), (False, 0))

        assert_clean_shutdown = self.trace_signals(first)
        self.assert_takes_over(second, first.remove)
        assert_clean_shutdown()
        self.assertNotIn("the last holder", second.log())

        third = self.add_waiting("kube-apiserver-r3")
        self.assert_takes_over(third, lambda: os.kill(second.pid(), signal.SIGKILL))
        self.assertRegex(third.log(), "the last holder of .*kube-apiserver-r2-node1 .* vanished")

        # With a grace period of an hour, only TERM can end it in time.
        definition = revision("kube-apiserver-r4")[0]
        definition["spec"]["terminationGracePeriodSeconds"] = 3600
        fourth = self.add(definition)
        fourth.wait_for_log("waiting for the lock")
        fourth.remove()
        wait_until("the waiting pod has ended", lambda: not fourth.pid(), 120)

    def test_kubeadm_1_6s_flock_line_runs_and_shuts_down_cleanly(self):
        definition, server = revision("self-hosted")
        container = container_of(definition)
        del container["args"], container["startupProbe"]
        mount(definition, "/opt/flockinit/flockinit", "/usr/bin/flock")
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
        patches = [*PATCHES, EXAMPLES / "kube-apiserver-kms+json.yaml"]
        definition = generate(["control-plane apiserver"], patches)["kube-apiserver"]
        definition["metadata"]["name"] = "encrypting"
        server = self.add(definition)
        server.wait_for_log("waiting for unix:/run/kms/kms.sock")
        self.assertFalse(api_is_ready())
        self.assert_takes_over(server, lambda: self.add(EXAMPLES / "kms-provider.yaml"))
