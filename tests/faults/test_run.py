"""`uvcoll run` with real programs."""

import json
import os
import pty
import resource
import subprocess
import sys
import time
from pathlib import Path

from run_case import HANG, SCENARIO, UVCOLL, Case, python, run, shell


class Starting(Case):
    def test_ranks_join_one_job(self):
        for transport in ("pipe", "shm", "tcp"):
            done = run("-n", 3, "--", SCENARIO, "sum", env={"UVCOLL_TRANSPORT": transport})
            self.assertEqual((done.returncode, done.stderr), (0, ""))
            self.assertEqual(sorted(done.stdout.splitlines()),
                             [f"rank {rank} of 3: 3" for rank in range(3)])

    def test_through_a_wrapper(self):
        self.assertEqual(run("-n", 2, *shell('"$0" sum; true')).stdout.count("of 2: 1"), 2)

    def test_no_launcher_is_a_world_of_one(self):
        self.assertEqual(subprocess.check_output([SCENARIO, "sum"]), b"rank 0 of 1: 0\n")

    def test_variables(self):
        done = run("-n", 2, *shell("echo $RANK $LOCAL_RANK $WORLD_SIZE $UVCOLL_RESTART_COUNT $OWN"),
                   env={"RANK": "9", "OWN": "kept"})
        self.assertEqual(sorted(done.stdout.splitlines()), ["0 0 2 0 kept", "1 1 2 0 kept"])

    def test_rank_0_can_listen_where_the_master_is_said_to_be(self):
        program = """if True:
            import os, socket
            where = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
            if os.environ["RANK"] == "0":
                socket.create_server(("", where[1])).close()
            print(*where, os.environ["LOCAL_WORLD_SIZE"])"""
        done = run("-n", 2, sys.executable, "-c", program, env={"MASTER_ADDR": ""})
        first, second = done.stdout.splitlines()
        self.assertEqual(first, second)
        self.assertRegex(first, r"^127\.0\.0\.1 \d+ 2$")

    def test_the_users_master_is_kept(self):
        for given, wanted in (({"MASTER_ADDR": "node7"}, r"node7 \d+"),
                              ({"MASTER_PORT": "29500"}, r"127\.0\.0\.1 29500")):
            done = run("-n", 1, *shell("echo $MASTER_ADDR $MASTER_PORT"), env=given)
            self.assertRegex(done.stdout, f"^{wanted}$")

    def test_arguments_are_untouched(self):
        words = ["", "a b", "$HOME", "; rm", "--", "-n", "--help", "run", "[x,y]", "é'\"", "++"]
        for dashes in (["--"], []):
            done = run("-n", 1, *dashes, sys.executable, "-c",
                       "import json, sys; print(json.dumps(sys.argv[1:]))", *words)
            self.assertEqual(json.loads(done.stdout), words)

    def test_only_rank_0_reads_input(self):
        done = run("-n", 2, "--tag-output", "--", "cat", input="hello\n")
        self.assertEqual(done.stdout, "[0] hello\n")

    def test_no_rank_reads_a_terminal(self):
        leader, follower = pty.openpty()
        self.addCleanup(os.close, leader)
        self.addCleanup(os.close, follower)
        self.assertEqual(run("-n", 2, "--", "cat", input=None, stdin=follower).returncode, 0)

    def test_a_program_that_cannot_run(self):
        done = run("-n", 2, "--max-restarts", 3, "--", "/no/such program")
        self.assertEqual(done.returncode, 127)
        self.assertEqual(done.stderr,
                         'uvcoll run: cannot run "/no/such program": No such file or directory\n')
        self.assertEqual(run("-n", 2, "--", "/dev/null").returncode, 126)

    def test_a_rank_that_never_calls_init(self):
        done = run("-n", 3, *shell('[ $RANK = 1 ] || exec "$0" sum'))
        self.assertEqual(done.returncode, 1)
        self.assertIn("first cause: rank 1 exited without calling uvcoll::init()", done.stderr)

    def test_bad_flags(self):
        for words, cause in ((["-n", 2], "no program"), (["--", "true"], "--ranks"),
                             (["-n", 0, "true"], "-n"), (["-n", 5000, "true"], "1 to 4096"),
                             (["-n", 2, "--timeout", "soon", "true"], "not a time"),
                             (["-n", 2, "--min-ranks", 3, "true"], "--min-ranks"),
                             (["-n", 2, "--frobnicate", "true"], "--frobnicate")):
            done = run(*words)
            self.assertEqual(done.returncode, 2, words)
            self.assertIn(cause, done.stderr)


class Joining(Case):
    def lines(self, *words, **options):
        done = run(*words, **options)
        self.assertEqual((done.returncode, done.stderr), (0, ""))
        return sorted(done.stdout.splitlines())

    def test_many_jobs_in_turn_with_few_descriptors(self):
        def limit():
            resource.setrlimit(resource.RLIMIT_NOFILE, (96, 96))

        self.assertEqual(self.lines("-n", 3, "--", SCENARIO, "jobs", 100, preexec_fn=limit),
                         [f"total {3 * 5050}"] * 3)

    def test_programs_in_turn(self):
        script = '"$0" jobs 1; "$0" sum_then_exit 0; "$0" jobs 2'
        self.assertEqual(self.lines("-n", 2, *shell(script)),
                         ["rank 0 of 2: 1", "rank 1 of 2: 1", *["total 2"] * 2, *["total 6"] * 2])

    def test_a_wrapper_need_pass_on_no_descriptor(self):
        wrapper = python(f"import subprocess; subprocess.run([{SCENARIO!r}, 'jobs', '1'])")
        self.assertEqual(self.lines("-n", 2, *wrapper), ["total 2"] * 2)

    def test_init_waits_for_no_other_rank(self):
        job = self.start("-n", 2, *shell(
            '[ $RANK = 1 ] && exec sleep 1000; UVCOLL_LOG=debug exec "$0" sum'))
        self.assertIn("joined a world of 2", job.stderr.readline())

    def test_a_rank_that_skips_a_later_job(self):
        done = run("-n", 2, *shell('exec "$0" jobs $((2 - RANK))'))
        self.assertEqual(done.returncode, 1)
        self.assertIn("cause: rank 1 exited without calling uvcoll::init() again", done.stderr)

    def test_a_child_cannot_take_its_ranks_place(self):
        for words, refusals in ((["init_in_child", 1], 1), (["child_between_jobs"], 2)):
            output = "\n".join(self.lines("-n", 2, "--", SCENARIO, *words))
            self.assertEqual(output.count("already joined"), refusals, output)

    def test_nor_can_a_second_program(self):
        done = run("-n", 1, *shell('"$0" idle 0 | { read _ pid; "$0" sum; kill $pid; }'))
        self.assertIn("has already joined as rank 0", done.stderr)

    def test_tickets_that_lead_nowhere(self):
        ended = run("-n", 1, *shell("echo $UVCOLL_TICKET")).stdout.strip()
        for ticket, cause in ((ended, "has ended"), ("1 2 3", "speaks protocol 1"),
                              ("junk", 'UVCOLL_TICKET is "junk"')):
            done = subprocess.run([SCENARIO, "sum"], env={**os.environ, "UVCOLL_TICKET": ticket},
                                  capture_output=True, text=True, timeout=HANG)
            self.assertRegex(done.stderr, f"^init: .*{cause}")


class Output(Case):
    def test_half_lines_stay_whole(self):
        done = run("-n", 4, "--tag-output", *python(
            "for fd in [1, 2] * 20:\n"
            "    os.write(fd, b'half '); time.sleep(0.001)\n"
            "    os.write(fd, os.environ['RANK'].encode() + b'\\n')\n"
            "os.write(1, b'last')"))
        halves = [f"[{rank}] half {rank}" for rank in range(4) for _ in range(20)]
        self.assertEqual(sorted(done.stderr.splitlines()), halves)
        self.assertEqual(sorted(done.stdout.splitlines()),
                         sorted(halves + [f"[{rank}] last" for rank in range(4)]))

    def test_the_log_is_tagged_and_shown_on_request(self):
        done = run("-n", 2, "--", SCENARIO, "sum", env={"UVCOLL_LOG": "Debug"})
        for rank in range(2):
            self.assertIn(f"[uvcoll rank {rank}] [debug] joined a world of 2", done.stderr)
        done = run("-n", 1, "--", SCENARIO, "sum", env={"UVCOLL_LOG": "loud"})
        self.assertIn('UVCOLL_LOG: "loud" is not one of trace, debug', done.stderr)

    def test_a_flood_loses_nothing_and_takes_no_memory(self):
        job = self.start("-n", 2, *shell("head -c 300000000 /dev/zero"))
        time.sleep(0.3)  # A reader that lags.
        zeros = peak = 0
        while piece := job.stdout.buffer.read(1 << 20):
            zeros += piece.count(0)
            status = Path(f"/proc/{job.pid}/status").read_text()
            peak = max([peak] + [int(line.split()[1]) for line in status.splitlines()
                                 if line.startswith("RssAnon")])
        self.assertEqual((job.wait(HANG), zeros), (0, 600_000_000))
        self.assertLess(peak, 100_000)

    def test_output_that_cannot_be_written_is_an_error(self):
        with open("/dev/full", "w") as full:
            done = subprocess.run([UVCOLL, "run", "-n", "1", "echo", "x"], stdout=full,
                                  stderr=subprocess.PIPE, text=True, timeout=HANG)
        self.assertEqual(done.returncode, 1)
        self.assertIn("No space left", done.stderr)


class Failing(Case):
    def check(self, scenario, status, cause):
        for transport in ("pipe", "shm", "tcp"):
            done = run("-n", 4, "--", SCENARIO, scenario, 2, env={"UVCOLL_TRANSPORT": transport})
            self.assertEqual(done.returncode, status, done.stderr)
            summary = done.stderr[done.stderr.index("uvcoll run: first cause: "):]
            self.assertRegex(summary, cause)
            self.assertIn("as a consequence", summary)

    def test_throw(self):
        self.check("throw", 3, "first cause: rank 2 (.|\n)*rank 2 exited with status 3|"
                               "first cause: rank 2 exited with status 3")

    def test_kill(self):
        self.check("kill", 137, r"first cause: rank 2 was killed by signal 9 \(SIGKILL\)")

    def test_exit(self):
        self.check("exit7", 7, "first cause: rank 2 exited with status 7")

    def test_leaving_while_needed(self):
        self.check("return", 1, "first cause: rank 2 left while rank . still needed it")
        self.check("exit0", 1, "first cause: rank 2 left while rank . still needed it")

    def test_a_server_gets_the_last_messages_and_then_hears_that_all_have_left(self):
        done = run("-n", 3, "--", SCENARIO, "serve_leavers")
        self.assertEqual(sorted(done.stdout.splitlines()), ["served rank 0", "served rank 2"])
        self.assertIn("recv_any(tag 0), and no other rank can send", done.stderr)

    def test_mismatch(self):
        self.check("mismatch", 4, r"different calls(.|\n)*rank 2: all_reduce\(1 float32")

    def test_a_second_init(self):
        self.assertIn("already joined", run("-n", 2, "--", SCENARIO, "init_again", 1).stderr)

    def test_leaving_when_not_needed_is_fine(self):
        done = run("-n", 4, "--", SCENARIO, "sum_then_exit", 2)
        self.assertEqual((done.returncode, done.stderr), (0, ""))

    def test_a_static_comm_does_not_wait_in_exit(self):
        self.assertEqual(run("-n", 2, "--", SCENARIO, "static").returncode, 7)

    def test_timeout(self):
        done = run("-n", 2, "--timeout", "2s", "--max-restarts", 5, "--", SCENARIO, "idle", 1)
        self.assertEqual(done.returncode, 124)
        self.assertRegex(done.stderr, r"within 2 s\n  rank 0: in call 2, all_reduce.*waits for "
                                      r"rank 1\n  rank 1: in no call")


class Restarting(Case):
    def attempts(self, *flags, succeed_at):
        done = run("-n", 4, *flags, *shell(
            "[ $RANK = 0 ] || exit 0; echo $UVCOLL_RESTART_COUNT:$WORLD_SIZE; "
            f"[ $UVCOLL_RESTART_COUNT = {succeed_at} ] || exit 5"))
        return done.returncode, done.stdout.split()

    def test_until_it_succeeds(self):
        self.assertEqual(self.attempts("--max-restarts", 5, succeed_at=2),
                         (0, ["0:4", "1:4", "2:4"]))

    def test_until_the_limit(self):
        self.assertEqual(self.attempts("--max-restarts", 1, succeed_at=9), (5, ["0:4", "1:4"]))
        self.assertEqual(self.attempts(succeed_at=9), (5, ["0:4"]))

    def test_until_the_timeout_though_ranks_fail_at_once(self):
        done = run("-n", 64, "--timeout", "1ms", "--max-restarts", 20, "false")
        self.assertEqual(done.returncode, 124, done.stderr)
        self.assertNotIn("restart 1", done.stderr)

    def test_with_fewer_ranks(self):
        self.assertEqual(self.attempts("--max-restarts", 3, "--min-ranks", 2, succeed_at=3),
                         (0, ["0:4", "1:3", "2:2", "3:2"]))
