import os
import random
import re

from support import ExampleTest, example, numbers

FLOAT_BYTES = 4
ZERO_ROW = r"^ +(\d) +([\d.]+) +([\d.]+) +(\d+) +(\d+) +\d+ +(\d+) \("


def losses(output):
    return [loss for loss, in numbers(r"^step +\d+ +loss (\S+)$", output)]


class Training(ExampleTest):
    def setUp(self):
        super().setUp()
        words = "every rank sends its chunk around the ring naïvely".split()
        self.text = self.directory / "text"
        self.text.write_text(" ".join(random.Random(0).choices(words, k=500)), encoding="utf-8")

    def train(self, program, ranks, steps=3, batch=16):
        return self.output_of(example(program, self.text, "--ranks", ranks, "--steps", steps,
                                      "--batch", batch, "--width", 32))

    def assert_matches_one_process(self, output):
        self.assertRegex(output, r"with overlap: +[\d.]+ ms a step; the replicas are bit-identical")
        self.assertRegex(output, r"without overlap: +[\d.]+ ms a step; the same bits")
        [(loss_gap, weight_gap)] = numbers(r"losses within (\S+), weights within (\S+)", output)
        self.assertLess(loss_gap, 1e-5)
        self.assertLess(weight_gap, 1e-4)

    def test_the_backward_pass_agrees_with_finite_differences(self):
        slopes = numbers(r"^(\d+) (\S+) (\S+)$", self.output_of([os.environ["GRADIENT_CHECK"]]))
        self.assertEqual({layer for layer, _, _ in slopes}, set(range(6)))
        for layer, backward, finite in slopes:
            self.assertAlmostEqual(backward, finite, delta=1e-3, msg=f"layer {layer}")
            self.assertNotEqual(finite, 0)

    def test_data_parallel_learns_as_one_process_does(self):
        output = self.train("data_parallel", ranks=3, steps=40)
        self.assertLess(losses(output)[-1], 0.7 * losses(output)[0])
        self.assert_matches_one_process(output)

    def test_the_shortest_text_and_fewer_samples_than_ranks(self):
        self.text.write_text("123456789")
        self.assert_matches_one_process(self.train("data_parallel", ranks=3, batch=2))

    def test_zero_has_the_losses_of_data_parallel_and_the_costs_in_the_paper(self):
        for ranks in [1, 3, 4]:
            with self.subTest(ranks=ranks):
                self.check_zero(ranks)

    def check_zero(self, ranks):
        plain = losses(self.train("data_parallel", ranks))
        output = self.train("zero", ranks)
        self.assertIn("the same loss at every step", output)
        model_bytes = FLOAT_BYTES * int(re.match(r"(\d+) weights", output)[1])
        all_reduce_bytes = 2 * (ranks - 1) / ranks * model_bytes
        # Of the weights, the gradient and Adam's two averages, each stage shards this many.
        sharded_copies = [0, 2, 3, 4]

        rows = numbers(ZERO_ROW, output)
        self.assertEqual([row[0] for row in rows], [0, 1, 2, 3])
        for (stage, first, last, held_kib, _, sent), sharded in zip(rows, sharded_copies):
            self.assertEqual((first, last), (plain[0], plain[-1]))
            self.assertAlmostEqual(sent, all_reduce_bytes * (1.5 if stage == 3 else 1), delta=0.5)
            copies = 4 - sharded + sharded / ranks
            self.assertAlmostEqual(held_kib, copies * model_bytes / 1024, delta=1.1)
        # A whole layer comes and goes, but never the whole model.
        for _, _, _, held_kib, peak_kib, _ in rows:
            self.assertLess(peak_kib - held_kib, 0.99 * model_bytes / 1024)

    def test_files_that_cannot_be_trained_on(self):
        (self.directory / "empty").touch()
        (self.directory / "short").write_text("12345678")
        os.mkfifo(self.directory / "pipe")
        for program in ["data_parallel", "zero"]:
            for name, message in [("missing", ": No such file"), ("empty", " is empty"),
                                  ("short", " is too short"), ("pipe", " is not a regular file"),
                                  ("", ": Is a directory")]:
                with self.subTest(program=program, file=name):
                    path = self.directory / name
                    self.assert_refused(example(program, path), f"{path}{message}")

    def test_bad_arguments(self):
        self.assert_refused(example("data_parallel"), "missing TEXT_FILE\nusage:")
        for arguments, message in [
            (["--ranks", "0"], "--ranks takes a whole number from 1 to 64, not '0'"),
            (["--ranks", "65"], "not '65'"),
            (["--steps", "3x"], "not '3x'"),
            (["--batch", "99999999999"], "not '99999999999'"),
            (["--width"], "--width needs a value"),
            (["--speed", "2"], "unexpected argument '--speed'"),
            (["other"], "unexpected argument 'other'"),
        ]:
            with self.subTest(arguments=arguments):
                self.assert_refused(example("data_parallel", self.text, *arguments), message)

    def test_help_shows_the_defaults(self):
        self.assertIn("TEXT_FILE [--ranks 2]", self.output_of(example("zero", "--help")))
