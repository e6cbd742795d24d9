"""Locks on a real NFS 4.2 server, through two mounts that share no cache. This runs in the guest."""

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
        (EXPORT / "directory").mkdir(parents=True)
        Path("/etc/exports").write_text(f"{EXPORT} 127.0.0.1(rw,sync,fsid=0,no_root_squash,no_subtree_check)\n")
        Path("/etc/nfs.conf").write_text("[nfsd]\ngrace-time=10\nlease-time=10\n")
        run("systemctl", "start", "nfs-server")
        cls.addClassCleanup(run, "systemctl", "stop", "nfs-server")
        for place in (ONE, TWO):
            place.mkdir()
            run("mount", "-t", "nfs", "-o", "vers=4.2,nosharecache", "127.0.0.1:/", place)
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

    def test_a_lock_on_a_file_excludes_the_other_mount(self):
        self.hand_over("plain.lock", lambda: self.assertEqual(try_at_once(TWO / "plain.lock").returncode, 1))
        self.assertEqual(try_at_once(ONE / "plain.lock").returncode, 1)

    def test_a_waiter_notices_that_the_file_was_deleted_on_the_server(self):
        self.hand_over("deleted.lock", (EXPORT / "deleted.lock").unlink)
        self.assertTrue((EXPORT / "deleted.lock").exists())
        self.assertEqual(try_at_once(ONE / "deleted.lock").returncode, 1)

    def test_a_lock_on_a_directory_admits_two_and_draws_a_warning(self):
        self.assertEqual(self.start(ONE / "directory").stdout.readline(), "in\n")
        second = try_at_once(TWO / "directory")
        self.assertEqual(second.returncode, 0)
        self.assertIn("is a directory on NFS", second.stderr)
