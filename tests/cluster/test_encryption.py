"""Encrypted jobs, and what becomes of them when a relay spoils their bytes."""

import os
import sys
from pathlib import Path

from case import HOST_TIMEOUT, RANK, Case, finish, release

RELAY = sys.executable, Path(__file__).resolve().with_name("relay.py")
RELAY_PORT = 9000
TAMPERED = "the encrypted connection between rank 0 and rank 1 was tampered with or damaged"


class Results(Case):
    def test_the_same_bits(self):
        hosts = self.add_hosts(3)
        expected = self.outputs(self.start_job(hosts[:1], "everything", each=6))
        for layout, each in ((hosts, 2), (hosts[:1], 6)):
            self.assertEqual(self.outputs(self.start_job(layout, "everything", each=each,
                                                         UVCOLL_ENCRYPT=1, UVCOLL_TRANSPORT="tcp")),
                             expected)

    def test_ranks_that_disagree(self):
        hosts = self.add_hosts(2)
        message = "rank 1 encrypts its connections, but rank 0 does not; .* UVCOLL_ENCRYPT"
        self.assert_fail([self.start_rank(host, host.number, 2, "sum", UVCOLL_ENCRYPT=host.number)
                          for host in hosts], "MismatchError: init: " + message)
        status, output = finish(hosts[0].start(
            os.environ["UVCOLL"], "run", "-n", 2, "sh", "-c", 'UVCOLL_ENCRYPT=$RANK exec "$0" sum',
            RANK, UVCOLL_TRANSPORT="tcp"))
        self.assertNotEqual(status, 0)
        self.assertIn("UVCOLL_ENCRYPT", output)
        self.assertNotIn("of 2:", output)

    def test_a_rank_that_leaves_or_dies_is_not_taken_for_tampering(self):
        hosts = self.add_hosts(2)
        for step, cause in (("exit", "left"), ("kill", "died")):
            ranks = self.start_job(hosts, "barrier", f"1:{step}", "large_sum", UVCOLL_ENCRYPT=1)
            self.assert_fail(ranks[:1], f"^PeerError: rank 1 {cause}")


class Relayed(Case):
    def start_relays(self, action):
        """Two new hosts, with a relay before each."""
        self.hosts = self.add_hosts(2)
        self.capture = self.cluster.directory / f"capture{self.hosts[0].number}"
        for host in self.hosts:
            host.translate(f"meta l4proto tcp redirect to :{RELAY_PORT}")
        self.relays = [host.start(*RELAY, RELAY_PORT, self.capture, action) for host in self.hosts]
        self.await_ready(self.relays)

    def arm(self, least_length):
        for relay in self.relays:
            relay.stdin.write(str(least_length))
            release(relay)
        self.await_ready(self.relays)

    def start(self, *steps, encrypt=1):
        return self.start_job(self.hosts, *steps, UVCOLL_ENCRYPT=encrypt,
                              MASTER_ADDR=self.hosts[0].name, UVCOLL_HOST_TIMEOUT=HOST_TIMEOUT)

    def assert_each_fails_the_job(self, actions, least_length, *steps):
        jobs = []  # Side by side, since a loss takes seconds to be certain.
        for action in actions:
            self.start_relays(action)
            ranks = self.start("large_sum", "barrier", "ready", "await_input", *steps)
            self.await_ready(ranks)
            self.arm(least_length)
            for rank in ranks:
                release(rank)
            jobs.append(ranks)
        for action, ranks in zip(actions, jobs):
            with self.subTest(action):
                self.assert_fail(ranks, f"PeerError: {TAMPERED}")


class Capture(Relayed):
    def test_shows_no_payload_and_no_texts(self):
        for encrypt in (0, 1):
            self.start_relays("watch")
            self.outputs(self.start("flood", encrypt=encrypt))
            seen = self.capture.read_bytes()
            self.assertGreater(len(seen), 48 << 20)
            self.assertEqual(bytes([7]) * 16 in seen, not encrypt)
            self.assertNotIn(b"uvcoll,", seen)
            self.assertNotIn(self.hosts[1].name.encode() + b",", seen)


class Tampering(Relayed):
    EVERY_ACTION = ["change", "lengthen", "replay", "drop_byte", "drop_record"]

    def test_in_the_middle_of_a_payload(self):
        self.assert_each_fails_the_job(self.EVERY_ACTION, 10000, "large_sum", "sum")

    def test_in_the_last_bytes_before_a_wait(self):
        # A copy of those would never be read.
        self.assert_each_fails_the_job(["change", "lengthen", "drop_byte", "drop_record"], 1000,
                                       "broadcast", "recv")

    def test_in_a_notice(self):
        self.assert_each_fails_the_job(self.EVERY_ACTION, 0, "recv")

    def test_at_the_rendezvous(self):
        for action in ("change", "replay", "drop_byte"):
            with self.subTest(action):
                self.start_relays(action)
                self.arm(260)  # Only the texts of all ranks are so long.
                self.assert_fail(self.start("sum"), TAMPERED + "|rank 1 came, but was gone")
