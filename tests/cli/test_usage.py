"""What the command says to bad arguments, --help and --version."""

import unittest

from command import output_of, run

# Arguments, and what the error must mention.
MISTAKES = {
    "": ["bench", "deadlock"],
    "frobnicate": ["frobnicate"],
    "bench": ["--ranks", "launcher"],
    "bench -n 0": ["--ranks", '"0"'],
    "bench -n 2x": ["--ranks", "2x"],
    "bench -n 2 --fast": ["--fast"],
    "bench all_reducer -n 2": ["all_reducer", "reduce_scatter"],
    "bench -n 2 -b lots": ["--minbytes", "lots"],
    "bench -n 2 -b 2M -e 1M": ["2 MiB", "1 MiB"],
    "bench -n 2 -e 1000000G": ["--maxbytes", "memory"],
    "bench -n 2 -f 1": ["--stepfactor"],
    "bench -n 2 --iters 0": ["--iters"],
    "bench -n 2 -d {}": ["--datatype", "{}", "bfloat16"],
    "bench -n 2 -d int32 -o avg": ["mean", "floating-point"],
    "bench -n 2 -o bit_or": ["bit_or", "integer"],
    "bench exclusive_scan -n 2 -o mean": ["scan", "mean"],
    "bench broadcast -n 2 -r 2": ["--root", "rank 2"],
    "bench -n 2 --mode eager": ["--mode", "even_odd"],
    "deadlock -n 1": ["--ranks", "from 2"],
    "deadlock -n 2 --pipe-bytes 0": ["--pipe-bytes"],
    "deadlock -n 2 --pipe-bytes 8G": ["--pipe-bytes", "8 GiB"],
}


class UsageTest(unittest.TestCase):
    def test_a_mistake_is_named_and_ends_with_status_2(self) -> None:
        for arguments, mentions in MISTAKES.items():
            with self.subTest(arguments):
                result = run(arguments)
                self.assertEqual((result.returncode, result.stdout), (2, ""))
                for mention in mentions:
                    self.assertIn(mention, result.stderr)

    def test_a_bad_environment_variable_is_named(self) -> None:
        result = run("bench -n 2", UVCOLL_MODE="eager")
        self.assertEqual(result.returncode, 2)
        self.assertIn("UVCOLL_MODE", result.stderr)

    def test_help_and_version_need_no_other_arguments(self) -> None:
        self.assertRegex(output_of(run("--version")), r"^uvcoll \d+\.\d+\.\d+\n$")
        self.assertIn("--overlap", output_of(run("bench --help")))
        self.assertIn("--pipe-bytes", output_of(run("deadlock --help", UVCOLL_MODE="eager")))
