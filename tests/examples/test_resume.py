import signal
import subprocess

from support import ExampleTest, example, launched, numbers, run

ANSWER = "17984 primes below 200000\n"


def attempts(output):
    """The restart count, the world and the steps already done, for each start of the job."""
    return numbers(r"^restart (\d+): world of (\d+), (\d+) steps", output)


class Resume(ExampleTest):
    def setUp(self):
        super().setUp()
        self.checkpoint = self.directory / "checkpoint"
        self.program = example("resume", self.checkpoint, "--steps", 4)

    def check(self, command, expected_attempts):
        output = self.output_of(command)
        self.assertEqual(attempts(output), expected_attempts)
        self.assertTrue(output.endswith(ANSWER), output)
        self.assertEqual(list(self.directory.iterdir()), [self.checkpoint])

    def test_alone_and_then_with_nothing_left_to_do(self):
        self.check(self.program, [(0, 1, 0)])
        self.check(self.program, [(0, 1, 4)])

    def test_a_restart_resumes_after_the_last_whole_step(self):
        self.check(launched(3, [*self.program, "--crash-at", 3], "--max-restarts", 1),
                   [(0, 3, 0), (1, 3, 2)])

    def test_fewer_ranks_reach_the_same_answer(self):
        crashing = [*self.program, "--crash-at", 2, "--crashes", 3]
        self.check(launched(4, crashing, "--max-restarts", 3, "--min-ranks", 2),
                   [(0, 4, 0), (1, 3, 1), (2, 2, 1), (3, 2, 1)])

    def test_a_job_out_of_restarts_fails_and_can_be_resumed_later(self):
        result = run(launched(2, [*self.program, "--crash-at", 4]))
        self.assertNotEqual(result.returncode, 0)
        self.assertNotIn("primes below", result.stdout)
        self.check(launched(3, self.program), [(0, 3, 3)])

    def test_a_survivor_saves_after_a_peers_death(self):
        crashing = [*self.program, "--save-every", 1000, "--crash-at", 4]
        self.check(launched(3, crashing, "--max-restarts", 1, "--grace", "1m"),
                   [(0, 3, 0), (1, 3, 3)])

    def test_a_schedulers_warning_saves_and_stops(self):
        endless = [*self.program, "--steps", 1000000, "--save-every", 1000000]
        # A script around the program must not die of the warning.
        wrapped = ["bash", "-c", 'trap true EXIT; "$@"; exit', "bash", *endless]
        done = 0
        for number, program, status in ((signal.SIGUSR1, endless, 0), (signal.SIGUSR2, wrapped, 0),
                                        (signal.SIGTERM, wrapped, 143)):
            command = launched(1 if program is wrapped else 3, program, "--forward", "USR1",
                               "--grace", "1m")
            with subprocess.Popen([*map(str, command)], stdout=subprocess.PIPE, text=True) as job:
                self.assertEqual(attempts(job.stdout.readline())[0][2], done)
                job.send_signal(number)
                (done,), = numbers(r"^warned: stopped and saved after (\d+)", job.stdout.read())
            self.assertEqual(job.returncode, status)
        done = int(done)
        resumed = self.output_of(launched(2, [*self.program, "--steps", done + 1]))
        self.assertEqual(attempts(resumed), [(0, 2, done)])
        fresh = self.output_of(example("resume", self.directory / "fresh", "--steps", done + 1))
        self.assertEqual(resumed.splitlines()[-1], fresh.splitlines()[-1])

    def test_a_half_written_draft_is_ignored(self):
        self.output_of([*self.program, "--steps", 1])
        self.checkpoint.with_suffix(".partial").write_text("2 95")
        self.check(self.program, [(0, 1, 1)])

    def test_a_damaged_checkpoint_is_refused_and_kept(self):
        self.output_of([*self.program, "--steps", 2])
        good = self.checkpoint.read_bytes()
        for damaged in [b"", good[:-3], b"3" + good[1:], good + good, bytes(range(256))]:
            with self.subTest(damaged=damaged[:40]):
                self.checkpoint.write_bytes(damaged)
                self.assert_refused(launched(2, self.program, "--max-restarts", 1),
                                    f"{self.checkpoint} is damaged")
                self.assertEqual(self.checkpoint.read_bytes(), damaged)

    def test_a_path_that_cannot_hold_a_checkpoint(self):
        self.assert_refused(example("resume", self.directory), "Is a directory")
        result = run(example("resume", self.directory / "missing" / "checkpoint"))
        self.assertEqual(result.returncode, 1)
        self.assertIn("cannot write", result.stderr)
