"""CSV, and what each command does when its output cannot be written."""

import csv
import io
import os
import subprocess
import unittest

from command import output_of, run, run_json, run_program

UVCOLL = os.environ["CLI_UNDER_TEST"]
BENCH = "bench -e 64 --iters 2"
COMMANDS = [
    "--help", "--version", "help bench", "run --help",
    *(f"{command} --format {form}" for form in ("table", "json", "csv")
      for command in (f"{BENCH} -n 2", "deadlock -n 2 --pipe-bytes 4K")),
]


def shell(script: str) -> tuple[int, str]:
    """The status and the errors. In `script`, $0 is the command."""
    result = run_program(["bash", "-o", "pipefail", "-c", script, UVCOLL])
    return result.returncode, result.stderr


def into_broken_pipe(arguments: list[str]) -> tuple[int, str]:
    """The status as a shell gives it, and the errors."""
    read_end, write_end = os.pipe()
    os.close(read_end)
    with os.fdopen(write_end) as output:
        result = subprocess.run(
            [UVCOLL, *arguments], stdout=output, stderr=subprocess.PIPE, text=True, timeout=120)
    return 128 - result.returncode if result.returncode < 0 else result.returncode, result.stderr


def records_of(arguments: str) -> list[dict[str, str]]:
    text = subprocess.check_output([UVCOLL, *arguments.split()], timeout=120).decode()
    names, *rows = csv.reader(io.StringIO(text, newline=""), strict=True)
    assert text.count("\r\n") == 1 + len(rows) and len(set(names)) == len(names), text
    assert all(len(row) == len(names) for row in rows), text
    return [dict(zip(names, row)) for row in rows]


class FailedOutputTest(unittest.TestCase):
    def test_a_reader_that_has_gone_ends_the_command_quietly(self) -> None:
        for arguments in COMMANDS:
            with self.subTest(arguments):
                self.assertEqual(into_broken_pipe(arguments.split()), (141, ""))

    def test_a_reader_that_leaves_midway_does_too(self) -> None:
        # More rows than a pipe holds, so the command cannot finish first.
        bench = "bench -i 4 -e 64K -w 0 --iters 1"
        for command in (f'"$0" {bench} -n 2', f'"$0" run -n 2 "$0" {bench}'):
            with self.subTest(command):
                self.assertEqual(shell(f"{command} | head -1"), (141, ""))

    def test_a_full_or_closed_output_is_one_line_and_status_1(self) -> None:
        for redirection, reason in ((">/dev/full", "No space left"), (">&-", "Bad file")):
            for arguments in COMMANDS:
                with self.subTest(f"{arguments} {redirection}"):
                    status, errors = shell(f'"$0" {arguments} {redirection}')
                    self.assertEqual(status, 1)
                    self.assertRegex(errors, f"^uvcoll: .*standard output: {reason}.*\n$")

    def test_uvcoll_run_reports_a_full_output_in_one_line(self) -> None:
        status, errors = shell(f'"$0" run -n 2 "$0" {BENCH} >/dev/full')
        self.assertEqual(status, 1)
        self.assertRegex(errors, "^uvcoll.*No space left.*\n$")

    def test_uvcoll_run_warns_of_lost_output_while_the_job_runs(self) -> None:
        with open("/dev/full", "w") as full, subprocess.Popen(
                [UVCOLL, "run", "-n", "1", "--timeout", "2m", "sh", "-c", "echo x; read -r line"],
                stdin=subprocess.PIPE, stdout=full, stderr=subprocess.PIPE, text=True) as job:
            self.assertIn("No space left", job.stderr.readline())
            self.assertEqual(job.communicate("go on\n")[1], "")
        self.assertEqual(job.returncode, 1)

    def test_lost_output_does_not_hide_why_the_job_failed(self) -> None:
        job = '"$0" run -n 1 sh -c "echo out; echo error >&2; exit 7"'
        status, errors = shell(f"{job} >/dev/full")
        self.assertEqual(status, 7)
        self.assertIn("No space left", errors)
        self.assertIn("first cause: rank 0", errors)
        self.assertEqual(shell(f"{job} 2>/dev/full"), (7, ""))

    def test_closed_streams_that_a_command_does_not_need_do_no_harm(self) -> None:
        for command in (f"{BENCH} -n 2", "deadlock -n 2 --pipe-bytes 4K", "run -n 2 echo x >&-",
                        f'''run -n 2 sh -c '"$0" {BENCH} <&-' "$0" '''):
            with self.subTest(command):
                self.assertEqual(shell(f'"$0" {command} <&- 2>&-'), (0, ""))

    def test_under_a_launcher_only_rank_0_fails_when_its_own_output_does(self) -> None:
        rank = f'"$0" {BENCH} >/dev/full; echo "rank $RANK: $?" >&2'
        result = run_program([UVCOLL, "run", "-n", "2", "sh", "-c", rank, UVCOLL])
        self.assertEqual(sorted(result.stderr.splitlines()), [
            "rank 0: 1", "rank 1: 0",
            "uvcoll: cannot write to standard output: No space left on device"])


class CsvTest(unittest.TestCase):
    def test_bench_has_a_record_for_each_row_and_the_same_columns_for_each_collective(self) -> None:
        records = records_of(f"{BENCH} -n 2 -b 32 --csv")
        self.assertEqual([(r["collective"], r["ranks"], r["size"]) for r in records],
                         [("all_reduce", "2", "32"), ("all_reduce", "2", "64")])
        time_us, rate = (float(records[1][f"in_place_{key}"]) for key in ("time_us", "algbw_gbps"))
        self.assertAlmostEqual(time_us * rate, 0.064)

        (barrier,) = records_of(f"{BENCH} barrier -n 2 --format csv")
        self.assertEqual(list(barrier), list(records[0]))
        self.assertEqual((barrier["in_place_time_us"], barrier["out_of_place_wrong"]), ("", ""))
        (overlap,) = records_of(f"{BENCH} -n 2 --overlap --csv")
        self.assertEqual(overlap["overlap_sleep_ms"], "50")

    def test_deadlock_quotes_its_message_of_several_lines(self) -> None:
        arguments = "deadlock -n 2 --pipe-bytes 4K"
        records, report = records_of(f"{arguments} --csv"), run_json(arguments)
        self.assertEqual([int(r["size"]) for r in records], [r["size"] for r in report["rows"]])
        last = records[-1]
        self.assertEqual((last["send_first_deadlock"], last["send_first_time_us"]), ("true", ""))
        self.assertRegex(last["first_stall_cycle"], r"(?s)^deadlock.*, .*\n.*rank 1")

    def test_the_last_format_given_wins(self) -> None:
        self.assertEqual(output_of(run(f"{BENCH} -n 1 --json --format table"))[0], "#")
        self.assertEqual(output_of(run(f"{BENCH} -n 1 --csv --format=JSON"))[0], "{")
