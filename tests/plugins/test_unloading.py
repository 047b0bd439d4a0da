"""After dlclose the plugin is gone, and its host is as it was."""

import os
import unittest

from support import HANG_SECONDS, PluginTest

GONE = ["unload a.so", "carry_on: ok"]


class Unloading(PluginTest):
    def test_unused(self):
        self.expect("load a.so", *GONE)

    def test_after_closing_and_again(self):
        for guest in ("GUEST_O0", "GUEST_O2"):
            with self.subTest(guest):
                self.use_guest(guest)
                self.expect(*2 * ["load a.so", "init a.so: 2", "use_widely a.so: 24",
                                  "leave a.so: 0", *GONE])

    @unittest.skipUnless("GUEST_BARE" in os.environ, "only a plain static build has it")
    def test_linked_by_hand(self):
        self.use_guest("GUEST_BARE")
        self.expect("load a.so", "init a.so: 2", "use_widely a.so: 24", "leave a.so: 0", *GONE)

    def test_with_a_static_comm(self):
        self.expect("load a.so", "init a.so: 2", "use_widely a.so: 24", *GONE)

    def test_with_a_static_comm_and_a_call_under_way(self):
        self.expect("load a.so", "init a.so: 2", "post a.so 1: 0", *GONE)

    def test_with_a_job_that_nothing_closes(self):
        self.expect("load a.so", "abandon a.so: 2", *GONE, ASAN_OPTIONS="detect_leaks=0")

    def test_after_a_continuation_destroyed_the_last_comm(self):
        self.expect("load a.so", "end_in_a_continuation a.so: 2", *GONE)

    def test_while_the_hosts_loop_waits_for_a_promise(self):
        self.expect("load a.so", "await_in_hosts_loop a.so: 2", "unload_and_run_loop a.so",
                    "carry_on: ok", ASAN_OPTIONS="detect_leaks=0")

    def test_with_a_static_task_that_awaits_a_promise(self):
        self.expect("load a.so", "init a.so: 2", "await_in_static a.so: 0", "use_widely a.so: 24",
                    *GONE)

    def test_with_a_log_handler(self):
        steps = ["load a.so", "set_handler a.so", "init a.so", "use_widely a.so", "unload a.so",
                 "carry_on"]
        lines = self.launch([os.environ["SCRIPTED_HOST"], *steps], UVCOLL_LOG="debug")
        self.assertIn("logged", lines)
        self.assertEqual(lines.count("carry_on: ok"), 2)

    @unittest.skipIf(os.environ["LIBRARY_TYPE"] == "SHARED_LIBRARY", "it outlasts the plugin")
    def test_a_log_handler_goes_before_the_statics_that_it_uses(self):
        steps = ["load a.so", "init a.so", "set_handler a.so", "use_widely a.so", "unload a.so"]
        ranks = self.start([os.environ["LAUNCHER"], "run", "-n", "2", "--",
                            os.environ["SCRIPTED_HOST"], *steps], UVCOLL_LOG="debug")
        output, errors = ranks.communicate(timeout=HANG_SECONDS)
        self.assertEqual((ranks.returncode, errors.count("[debug] failed")), (0, 2), errors)
        self.assertNotIn("too late", output)

    def test_by_a_static_destructor_of_the_host_with_a_job_open(self):
        for _ in range(5):
            self.expect("load a.so", "abandon a.so: 2", "unload_at_exit a.so",
                        ASAN_OPTIONS="detect_leaks=0")

    def test_a_host_may_exit_without_unloading(self):
        self.expect("load a.so", "init a.so: 2", "use_widely a.so: 24")
