"""Locks on a real NFS server, through two clients. This runs in the guest."""

import subprocess
import unittest
from pathlib import Path

from manifests import run
from node import SHIPPED_BINARY

EXPORT, ONE, TWO = Path("/srv/export"), Path("/mnt/one"), Path("/mnt/two")


def try_at_once(lock):
    return subprocess.run([SHIPPED_BINARY, "-n", lock, "/bin/true"], capture_output=True, text=True, check=False)


class Nfs(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        (EXPORT / "directory").mkdir(parents=True, exist_ok=True)
        Path("/etc/exports").write_text(f"{EXPORT} 198.51.100.0/24(rw,fsid=0,no_root_squash,no_subtree_check)\n")
        Path("/etc/nfs.conf").write_text("[nfsd]\ngrace-time=10\n")
        run("systemctl", "start", "nfs-server")
        cls.addClassCleanup(run, "systemctl", "stop", "nfs-server")
        for number, place in enumerate([ONE, TWO]):
            cls.mount_as_a_client(place, server=f"198.51.100.{4 * number + 1}", client=f"198.51.100.{4 * number + 2}")

    @classmethod
    def mount_as_a_client(cls, place, server, client, options="vers=4.2", export="/"):
        """The server tells its clients apart by their network namespaces and host names."""
        name = place.name
        place.mkdir(exist_ok=True)
        run("ip", "netns", "add", name)
        cls.addClassCleanup(run, "ip", "netns", "delete", name)
        script = f"""
            ip link add {name} up type veth peer name wire netns {name}
            ip address add {server}/30 dev {name}
            ip -n {name} address add {client}/30 dev wire
            ip -n {name} link set wire up
            hostname {name}
            nsenter --net=/run/netns/{name} mount -t nfs -o {options} {server}:{export} {place}
        """
        run("unshare", "--uts", "sh", "-ec", script)
        cls.addClassCleanup(run, "umount", place)

    def start(self, lock):
        """Its command says `in`, and runs until its input is closed."""
        words = [SHIPPED_BINARY, "--timeout=2m", lock, "/bin/sh", "-c", "echo in; exec cat"]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        process = self.enterContext(subprocess.Popen(words, text=True, **pipes))
        self.addCleanup(process.terminate)
        return process

    def hand_over(self, name, while_it_waits):
        holder = self.start(ONE / name)
        self.assertEqual(holder.stdout.readline(), "in\n")
        waiter = self.start(TWO / name)
        self.assertIn("waiting for the lock", waiter.stderr.readline())
        while_it_waits()
        holder.stdin.close()
        self.assertEqual(waiter.stdout.readline(), "in\n")

    def test_a_lock_on_a_file_excludes_the_other_client(self):
        self.hand_over("plain.lock", lambda: self.assertEqual(try_at_once(TWO / "plain.lock").returncode, 1))
        self.assertEqual(try_at_once(ONE / "plain.lock").returncode, 1)

    def test_a_waiter_notices_that_the_file_was_deleted(self):
        for place in (EXPORT, ONE, TWO):
            with self.subTest(deleted_through=place):
                name = f"deleted-{place.name}.lock"
                self.hand_over(name, (place / name).unlink)
                self.assertTrue((EXPORT / name).exists())
                self.assertEqual(try_at_once(TWO / name).returncode, 1)

    def test_a_lock_on_a_directory_is_refused(self):
        refused = try_at_once(TWO / "directory")
        self.assertEqual(refused.returncode, 65)
        self.assertRegex(refused.stderr, "is a directory on NFS.*lock the file .*/directory/flockinit.lock instead")

    def test_a_mount_that_keeps_locks_local_admits_two_and_draws_a_warning(self):
        local = Path("/mnt/local")
        # NFS 4 ignores the options that keep locks local.
        self.mount_as_a_client(local, "198.51.100.9", "198.51.100.10", options="vers=3,nolock", export=EXPORT)
        self.assertEqual(self.start(ONE / "local.lock").stdout.readline(), "in\n")
        second = try_at_once(local / "local.lock")
        self.assertEqual(second.returncode, 0, second.stderr)
        self.assertIn("the option nolock", second.stderr)
        self.assertNotIn("the option", try_at_once(TWO / "local.lock").stderr)
