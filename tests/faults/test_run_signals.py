"""Signals to `uvcoll run`, and the time that its ranks get to end."""

import signal
import time

from run_case import HANG, SCENARIO, Case, python, read_pids, run, shell, state_of


class Signals(Case):
    def test_signals_are_forwarded(self):
        for number in (signal.SIGINT, signal.SIGTERM):
            job = self.start("-n", 2, *python(
                f"import signal\nsignal.signal({int(number)}, lambda *_: sys.exit('got it'))\n"
                "print(os.getpid(), flush=True)\nwhile True: time.sleep(0.01)"))
            read_pids(job, 2)
            job.send_signal(number)
            self.assertEqual(job.wait(HANG), 128 + number)
            self.assertEqual(job.stderr.read().count("got it"), 2)

    def test_stubborn_ranks_and_grandchildren_are_killed(self):
        job = self.start("-n", 2, *shell(
            "trap '' TERM; setsid sleep 1000 & echo $!; echo $$; while :; do sleep 1; done"))
        pids = read_pids(job, 4)
        job.terminate()
        self.assertEqual(job.wait(HANG), 143)
        self.assertEqual([state_of(pid) for pid in pids], ["gone"] * 4)

    def test_an_interrupt_while_ranks_wait_for_a_latecomer(self):
        job = self.start("-n", 3, *shell(
            'echo $$; [ $RANK = 0 ] && exec sleep 1000; exec "$0" sum'))
        pids = read_pids(job, 3)
        job.send_signal(signal.SIGINT)
        self.assertEqual(job.wait(HANG), 130)
        self.assertEqual([state_of(pid) for pid in pids], ["gone"] * 3)

    def test_an_interrupt_while_nobody_reads_the_output(self):
        job = self.start("-n", 1, *shell("echo $$; exec yes"))
        self.eventually(read_pids(job, 1), "S")
        job.terminate()
        self.assertEqual(job.wait(HANG), 143)

    def test_output_that_is_left_unread_is_reported_if_that_can_be_read(self):
        for unread, other in ((1, 2), (2, 1)):
            # The launcher holds an unfinished line until the end. This one overfills a pipe.
            job = self.start("-n", 1, *shell(
                f"head -c 500000 /dev/zero >&{unread}; echo ready >&{other}; exec sleep 1000"))
            self.assertEqual((job.stderr if unread == 1 else job.stdout).readline(), "ready\n")
            job.terminate()
            self.assertEqual(job.wait(HANG), 143)
            if unread == 1:
                self.assertRegex(job.stderr.read(), "on signal 15.*\n.*output .* is lost")

    def test_ranks_die_with_the_launcher_even_behind_a_wrapper(self):
        job = self.start("-n", 2, *shell('echo $$; "$0" idle $RANK; true'))
        pids = read_pids(job, 4)
        job.kill()
        self.eventually(pids, "gone", "Z")

    def test_ranks_are_suspended_with_the_launcher(self):
        job = self.start("-n", 2, *shell("echo $$; exec sleep 1000"))
        pids = read_pids(job, 2) + [job.pid]
        job.send_signal(signal.SIGTSTP)
        self.eventually(pids, "T")
        job.send_signal(signal.SIGCONT)
        self.eventually(pids, "S")

    def test_the_table_of_a_live_job(self):
        job = self.start("-n", 2, "--", SCENARIO, "await_input", 0)
        self.assertEqual(job.stdout.readline(), "waiting\n")
        table = ""
        while "waits for rank 0" not in table or "does not answer" in table:
            job.send_signal(signal.SIGUSR1)
            table = "".join(job.stderr.readline() for _ in range(3))
        self.assertRegex(table, "ranks now:\n  rank 0: in no call.*\n  rank 1: in call 2, all_red")
        output, _ = job.communicate("go\n", HANG)
        self.assertEqual((job.returncode, output.count("of 2: 1")), (0, 2))


class Preemption(Case):
    # A handler must not print() while the program does.
    SAVES_ON_SIGNALS = """import signal
def save(number, _):
    time.sleep(float(sys.argv[1]))
    os.write(1, b'saved on %s\\n' % signal.Signals(number).name.encode())
    if number == signal.SIGTERM: sys.exit()
for name in 'SIGTERM', 'SIGUSR1', 'SIGUSR2', 'SIGXCPU', 'SIGRTMAX':
    signal.signal(getattr(signal, name), save)
print(os.getpid(), flush=True)
while True: time.sleep(0.01)"""

    def test_a_checkpoint_after_a_peer_has_died(self):
        script = shell('[ $RANK = 1 ] && exit 7; sleep 3; echo saved')
        self.assertEqual(run("-n", 2, *script).stdout, "")
        for flags, variables in ((["--grace", "1m"], {}), ([], {"UVCOLL_GRACE": "1m"})):
            done = run("-n", 2, *flags, *script, env=variables)
            self.assertEqual((done.returncode, done.stdout), (7, "saved\n"))

    def test_a_rank_that_handles_sigterm_is_told_of_the_death(self):
        job = self.start("-n", 2, "--grace", "1000s", *shell(
            '[ $RANK = 0 ] && { read line; exit 7; }; trap "echo saved; exit" TERM; echo $$; '
            'while :; do sleep 0.05; done'))
        read_pids(job, 1)
        self.assertEqual((job.communicate("go\n", HANG)[0], job.returncode), ("saved\n", 7))

    def test_the_grace_ends(self):
        done = run("-n", 2, "--grace", "500ms", *shell('[ $RANK = 1 ] && exit 7; exec sleep 1000'))
        self.assertEqual(done.returncode, 7)
        self.assertIn("rank 0: was stopped by uvcoll run", done.stderr)

    def test_a_checkpoint_after_sigterm(self):
        for flags, saved in (([], 0), (["--grace", "1m"], 2)):
            job = self.start("-n", 2, *flags, *python(self.SAVES_ON_SIGNALS), 3 if saved else 1000)
            read_pids(job, 2)
            job.terminate()
            self.assertEqual((job.wait(HANG), job.stdout.read()),
                             (143, saved * "saved on SIGTERM\n"))

    def test_a_program_that_handles_nothing_is_not_waited_for(self):
        for number in (signal.SIGINT, signal.SIGTERM):
            job = self.start("-n", 1, "--grace", "1000s", "bash", "-c",
                             'trap true EXIT; "$0" idle 0; exit', SCENARIO)
            read_pids(job, 1)
            job.send_signal(number)
            self.assertEqual(job.wait(HANG), 128 + number)

    def test_warnings_are_passed_on_and_end_nothing(self):
        for flags, names in (([], ["SIGUSR2"]),
                             (["--forward", "usr1, SIGXCPU"], ["SIGUSR1", "SIGXCPU", "SIGUSR2"]),
                             (["--forward", f"RTMIN+{signal.SIGRTMAX - signal.SIGRTMIN}"],
                              ["SIGRTMAX"])):
            job = self.start("-n", 2, *flags, *python(self.SAVES_ON_SIGNALS), 0)
            read_pids(job, 2)
            for name in [*names, "SIGTERM"]:
                job.send_signal(getattr(signal, name))
                self.assertEqual([job.stdout.readline() for _ in range(2)],
                                 2 * [f"saved on {name}\n"])
            self.assertEqual(job.wait(HANG), 143)

    def test_signals_that_cannot_be_passed_on(self):
        for names, cause in (("USR3", '"USR3" is not a signal'), ("USR1,", '"" is not a signal'),
                             ("9", "(SIGKILL) cannot be passed on")):
            done = run("-n", 1, "--forward", names, "true")
            self.assertEqual(done.returncode, 2)
            self.assertIn(cause, done.stderr)

    def test_time_stopped_does_not_count_towards_the_timeout(self):
        job = self.start("-n", 1, "--timeout", "3s", *shell("echo $$; read line"))
        pids = read_pids(job, 1) + [job.pid]
        job.send_signal(signal.SIGTSTP)
        self.eventually(pids, "T")
        time.sleep(4)
        job.send_signal(signal.SIGCONT)
        time.sleep(0.3)
        job.communicate("go\n", HANG)
        self.assertEqual(job.returncode, 0)
