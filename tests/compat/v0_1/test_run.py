"""`uvcoll run`: its flags, the ranks' variables and streams, exit statuses and signals."""

import select
import signal
from pathlib import Path

from support import (GUARD, RANK, UVCOLL, Case, Result, finish, launched, output, records, run,
                     started, uvcoll, wait_until)

# A rank that stays until it is ended, or for longer than any test waits.
STAY = f"exec sleep {2 * GUARD}"


def command(flags: str, script: str) -> list[str]:
    return [UVCOLL, "run", *flags.split(), "--", "sh", "-c", script]


def shell(flags: str, script: str, **variables: str) -> Result:
    return run(command(flags, script), **variables)


def lines(text: str) -> list[str]:
    return sorted(text.splitlines())


def state_of(pid: int) -> str:
    """The kernel's letter for a process; one that is gone counts as a zombie."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except OSError:
        return "Z"


class Starting(Case):
    def test_ranks_join_one_job(self) -> None:
        seen = sorted(records(run(launched(3, "join"))), key=lambda record: record["rank"])
        self.assertEqual(seen, [{"rank": rank, "world": 3, "sum": 6} for rank in range(3)])

    def test_spellings(self) -> None:
        for flags in ("-n 2 --", "--ranks 2 --", "--ranks=2 --", "-n2 --", "-n 2"):
            with self.subTest(flags):
                self.assertEqual(output(uvcoll(f"run {flags} echo x")), "x\nx\n")

    def test_arguments_pass_untouched(self) -> None:
        words = ["-n", "--help", "--", "bench", "", "a b", "$RANK", "*"]
        for start in ("run -n 1 --", "run -n 1"):
            self.assertEqual(output(uvcoll(start, "printf", r"%s\n", *words)).splitlines(), words)

    def test_variables(self) -> None:
        script = "echo $RANK $LOCAL_RANK $WORLD_SIZE $UVCOLL_RESTART_COUNT ${UVCOLL_TICKET:+t} $OWN"
        result = shell("-n 2", script, OWN="kept", RANK="7", WORLD_SIZE="9")
        self.assertEqual(lines(output(result)), ["0 0 2 0 t kept", "1 1 2 0 t kept"])

    def test_only_rank_0_reads_the_input(self) -> None:
        result = run(command("-n 2", 'echo "$RANK:$(cat)"'), stdin="text")
        self.assertEqual(lines(output(result)), ["0:text", "1:"])

    def test_output_comes_in_whole_lines(self) -> None:
        result = shell("-n 2", "printf a$RANK; sleep 0.05; echo b; echo e$RANK >&2")
        self.assertEqual(lines(output(result)), ["a0b", "a1b"])
        self.assertLessEqual({"e0", "e1"}, set(lines(result.stderr)))

    def test_tag_output(self) -> None:
        result = shell("-n 2 --tag-output", "echo out $RANK; echo err $RANK >&2")
        self.assertEqual(lines(output(result)), ["[0] out 0", "[1] out 1"])
        self.assertLessEqual({"[0] err 0", "[1] err 1"}, set(lines(result.stderr)))


class Restarts(Case):
    # Rank 0 reports each attempt, and fails the first three.
    SCRIPT = ("[ $RANK = 0 ] || exit 0; echo $UVCOLL_RESTART_COUNT:$WORLD_SIZE; "
              "[ $UVCOLL_RESTART_COUNT = 3 ] || exit 5")

    def assert_attempts(self, flags: str, attempts: str, status: int) -> None:
        result = shell(flags, self.SCRIPT)
        self.assertEqual((result.stdout.split(), result.returncode), (attempts.split(), status))

    def test_none_by_default(self) -> None:
        self.assert_attempts("-n 2", "0:2", 5)

    def test_max_restarts(self) -> None:
        self.assert_attempts("-n 2 --max-restarts 1", "0:2 1:2", 5)
        self.assert_attempts("-n 2 --max-restarts 9", "0:2 1:2 2:2 3:2", 0)

    def test_min_ranks(self) -> None:
        self.assert_attempts("-n 4 --max-restarts 3 --min-ranks 2", "0:4 1:3 2:2 3:2", 0)


class Statuses(Case):
    def test_the_first_causes_status(self) -> None:
        self.assert_status(shell("-n 2", f"[ $RANK = 1 ] && exit 42; {STAY}"), 42)

    def test_the_first_causes_signal(self) -> None:
        result = shell("-n 2", f"[ $RANK = 1 ] && kill -KILL $$; {STAY}")
        self.assert_status(result, 128 + signal.SIGKILL)

    def test_a_rank_that_leaves_while_needed(self) -> None:
        script = '[ $RANK = 1 ] || exec "$0" join'
        self.assert_status(run([*command("-n 2", script), RANK]), 1)

    def test_output_that_cannot_be_written(self) -> None:
        self.assert_status(run(["sh", "-c", '"$0" run -n 1 -- echo x > /dev/full', UVCOLL]), 1)

    def test_a_bad_argument(self) -> None:
        self.assert_status(uvcoll("run --ranks=-3 -- true"), 2)

    def test_timeout_and_no_restart_after_it(self) -> None:
        script = f"[ $UVCOLL_RESTART_COUNT = 0 ] && {STAY}; exit 0"
        self.assert_status(shell("-n 2 --timeout 100ms --max-restarts 1", script), 124)
        self.assert_status(shell("-n 1 --timeout 10m", "sleep 0.05"), 0)

    def test_a_program_that_cannot_run_or_is_missing(self) -> None:
        program = self.scratch("program")
        self.assert_status(uvcoll("run -n 2 --", str(program)), 127)
        program.write_text("")
        self.assert_status(uvcoll("run -n 2 --", str(program)), 126)


class Signals(Case):
    def test_those_that_end_the_job(self) -> None:
        script = f"[ $UVCOLL_RESTART_COUNT = 0 ] || exit 0; ulimit -c 0; echo $$; {STAY}"
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGQUIT, signal.SIGHUP):
            with self.subTest(number), started(command("-n 1 --max-restarts 1", script)) as job:
                rank = int(job.stdout.readline())
                job.send_signal(number)
                self.assert_status(finish(job), 128 + number)
                wait_until(lambda: state_of(rank) == "Z")

    def test_the_ranks_get_the_signal(self) -> None:
        def is_passed_on() -> bool:
            with started(command("-n 1", "trap 'echo got; exit' INT; echo; read line")) as job:
                job.stdout.readline()
                job.send_signal(signal.SIGINT)
                return job.stdout.readline() == "got\n"

        # On a busy machine a rank may be killed before it has answered.
        self.assertTrue(any(is_passed_on() for _ in range(5)))

    def test_sigusr1_reports_and_the_job_goes_on(self) -> None:
        with started(launched(2, "hold"), UVCOLL_STALL_WARNING="0") as job:
            job.stdout.readline()
            job.send_signal(signal.SIGUSR1)
            self.assertTrue(select.select([job.stderr], [], [], GUARD)[0])
            self.assert_status(finish(job), 0)

    def test_nohup(self) -> None:
        with started(["nohup", *command("-n 1", "echo; cat")]) as job:
            job.stdout.readline()
            job.send_signal(signal.SIGHUP)
            self.assertEqual(output(finish(job, "alive\n")), "alive\n")

    def test_suspending_resuming_and_killing(self) -> None:
        with started(command("-n 1", f"echo $$; {STAY}")) as job:
            rank = int(job.stdout.readline())
            job.send_signal(signal.SIGTSTP)
            wait_until(lambda: state_of(rank) == state_of(job.pid) == "T")
            job.send_signal(signal.SIGCONT)
            wait_until(lambda: state_of(rank) == "S")
            job.kill()
            wait_until(lambda: state_of(rank) == "Z")
