"""The program around the library: its signals, threads, children and standard streams."""

import itertools
import json
import os
import random
import signal
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

from job import GUEST, HANG, NO_LEAK_CHECK, UVCOLL, outcome, pair

# glibc keeps 40 MiB of stacks, and frees memory if a thread that is joined leaves more.
USUAL_STACK = "prlimit", "--stack=8388608:"


class Host(unittest.TestCase):
    def assert_clean(self, said):
        self.assertEqual((said["status"], said["errors"]), ("0", ""), said)

    def test_exit_in_a_signal_handler_at_any_moment(self):
        pauses = random.Random(1)
        for transport in ["shm", "pipe", "tcp"] * 8:
            # The leak check would wait for an allocator that the signal has interrupted.
            with pair(GUEST, "sum_until_signalled", UVCOLL_TRANSPORT=transport,
                      **NO_LEAK_CHECK) as ranks:
                for rank in ranks:
                    self.assertRegex(rank.stdout.readline(), "^pid")
                time.sleep(pauses.uniform(0, 0.01))
                for rank in pauses.sample(ranks, pauses.choice([1, 2])):
                    rank.send_signal(signal.SIGTERM)
                for said in map(outcome, ranks):
                    self.assertEqual(said["status"], "0", said)

    def test_exit_in_a_signal_handler_leaves_the_allocator_alone(self):
        for whose, progress, transport in itertools.product(
                ("program", "library"), ("thread", "caller"), ("shm", "pipe", "tcp")):
            with self.subTest(whose, progress=progress, transport=transport), pair(
                    *USUAL_STACK, GUEST, "exit_in_malloc", whose, progress,
                    UVCOLL_TRANSPORT=transport) as (peer, leaver):
                self.assert_clean(outcome(leaver))
                self.assertRegex(outcome(peer)["after"], "^PeerError 1: rank 1 left while")

    def test_exit_in_a_signal_handler_still_writes_the_trace(self):
        command = (GUEST, "exit_in_malloc", "program", "caller")  # No thread writes it meanwhile.
        with tempfile.TemporaryDirectory() as directory:
            alone, paired = Path(directory, "alone.json"), Path(directory, "paired.json")
            subprocess.run(command, env={**os.environ, "UVCOLL_TRACE": str(alone)}, check=True,
                           timeout=HANG)
            with pair(*command, UVCOLL_TRACE=str(paired)) as (peer, leaver):
                self.assert_clean(outcome(leaver))
                self.assert_clean(outcome(peer))
            for trace in (alone, paired):
                events = json.loads(trace.read_text())["traceEvents"]
                self.assertIn("broadcast", [event.get("name") for event in events], trace.name)

    def test_exit_in_a_signal_handler_with_no_room_for_the_trace(self):
        with tempfile.TemporaryDirectory() as directory:
            trace = Path(directory, "trace.json")
            subprocess.run(["prlimit", "--fsize=500", GUEST, "exit_in_malloc", "program", "caller"],
                           env={**os.environ, "UVCOLL_TRACE": str(trace)}, check=True, timeout=HANG)
            events = json.loads(trace.read_text())["traceEvents"]
        self.assertEqual({event["ph"] for event in events}, {"M"})

    def test_a_static_may_join_a_waiting_thread_after_an_exit_in_a_signal_handler(self):
        with pair(GUEST, "exit_in_handler_and_join_waiter") as (_, leaver):
            said = outcome(leaver)
        self.assert_clean(said)
        self.assertRegex(said["waiter"], "^UsageError: exit was called in a signal handler")

    def test_exit_in_a_continuation_after_the_last_call(self):
        with pair(GUEST, "exit_after_last_call") as (peer, leaver):
            self.assert_clean(outcome(leaver))
            self.assertEqual(outcome(peer)["close"], "0")
        subprocess.run([UVCOLL, "run", "-n", "2", GUEST, "exit_after_last_call"], check=True,
                       stdout=subprocess.DEVNULL, timeout=HANG)

    def test_exit_on_a_worker_waits_for_no_peer_and_upsets_no_thread(self):
        for scenario in ("exit_while_main_idles", "exit_while_main_waits"):
            with self.subTest(scenario), pair(GUEST, scenario) as (_, leaver):
                self.assert_clean(outcome(leaver))

    def test_a_static_may_join_a_waiting_thread_after_an_exit_in_a_continuation(self):
        with pair(GUEST, "exit_and_join_waiter") as (_, leaver):
            said = outcome(leaver)
        self.assert_clean(said)
        self.assertEqual(said["waiter"], "PeerError 1: rank 1 has left the job")

    def test_an_exit_finishes_the_closes_of_all_jobs_side_by_side(self):
        with pair(GUEST, "exit_while_two_jobs_close") as ranks:
            peer, leaver = map(outcome, ranks)
        self.assert_clean(leaver)
        self.assertEqual((peer["sum"], peer["close"]), ("14", "0"))

    def test_an_exit_is_no_unloading_for_a_shared_object_that_began_before_main(self):
        for early, status, fate in (("handler", "0", "left"), ("handler", "3", "died"),
                                    ("job", "0", "left"), ("job", "3", "left")):
            with self.subTest(early, status=status):
                if early == "job" and os.environ["LIBRARY_TYPE"] == "SHARED_LIBRARY":
                    self.skipTest("libuvcoll.so outlasts the static that joins the waiter")
                with pair(os.environ["LINKED_GUEST"], status, EARLY=early) as ranks:
                    peer, leaver = map(outcome, ranks)
                self.assertEqual(leaver, {"status": status, "errors": "", "waiter": "released"})
                self.assertRegex(peer["after"], f"rank 1 (has )?{fate}")

    def test_a_job_that_a_worker_begins_during_the_exit_is_left_too(self):
        with pair(GUEST, "join_on_worker_during_exit") as ranks:
            peer, leaver = map(outcome, ranks)
        self.assert_clean(leaver)
        self.assertRegex(peer["after"], "rank 1 (has )?left")

    def test_an_exit_ends_though_another_thread_goes_on_connecting(self):
        output = subprocess.check_output([GUEST, "exit_while_connecting"], timeout=HANG)
        self.assertEqual(output, b"static: destroyed\n")

    @unittest.skipIf(os.environ["SANITIZE"], "a sanitizer's own locks stay held in a child")
    def test_a_fork_while_another_thread_first_uses_the_library(self):
        for _ in range(50):
            output = subprocess.check_output([GUEST, "fork_during_first_use"], timeout=HANG)
            self.assertEqual(output, b"failed: 0\n")

    def test_a_child_of_the_librarys_thread_gets_signals(self):
        output = subprocess.check_output([GUEST, "signal_child_of_continuation"], timeout=HANG)
        self.assertEqual(output, b"ended: by the signal\n")

    def test_a_living_child_does_not_hide_its_parents_death(self):
        with pair(GUEST, "die_and_leave_child") as (peer, _):
            self.assertRegex(outcome(peer)["after"], "PeerError 1: rank 1 died")

    def test_closed_standard_streams(self):
        for closed in ("<&-", ">&-", "2>&-", "<&- >&- 2>&-"):
            command = "sh", "-c", f'exec "$0" sum_and_print {closed}', GUEST
            for transport in ("shm", "pipe", "tcp"):
                with self.subTest(closed, transport=transport):
                    with pair(*command, UVCOLL_TRANSPORT=transport) as ranks:
                        self.assertEqual([outcome(rank)["status"] for rank in ranks], ["0", "0"])
            done = subprocess.run([UVCOLL, "run", "-n", "2", *command], capture_output=True,
                                  timeout=HANG)
            self.assertEqual(done.returncode, 0, done.stderr)

    def test_neither_the_log_nor_the_trace_raises_a_signal(self):
        unread, stream = os.pipe()
        os.close(unread)
        with tempfile.TemporaryDirectory() as directory, open(stream, "w") as errors:
            trace = os.path.join(directory, "trace.json")
            done = subprocess.run(
                ["sh", "-c", 'ulimit -f 2; exec "$0" many_barriers', GUEST], stderr=errors,
                timeout=HANG, env={**os.environ, "UVCOLL_LOG": "debug", "UVCOLL_TRACE": trace})
            self.assertEqual(done.returncode, 0)
            self.assertTrue(json.loads(Path(trace).read_text())["traceEvents"])

    @unittest.skipIf(os.environ["SANITIZE"], "a sanitizer needs descriptors of its own")
    def test_descriptors_that_run_out(self):
        output = subprocess.check_output([GUEST, "run_out_of_descriptors"], text=True, timeout=HANG)
        self.assertRegex(output, r"(?s)^3: Error: [^\n]*`ulimit -n`.*\n19: 1\nleaked: 0\n$")

    def test_a_thread_that_cannot_start(self):
        output = subprocess.check_output([GUEST, "start_no_thread"], text=True, timeout=HANG)
        self.assertRegex(output, r"init: Error: could not start the library's thread.*`ulimit -u`"
                                 r".*\nagain: 1\n")
