"""What the command says to bad arguments, --help and --version."""

import unittest

from command import output_of, run, run_json

# Arguments, and what the error must mention.
MISTAKES = {
    "": ["bench", "deadlock"],
    "frobnicate": ["frobnicate"],
    "bench": ["--ranks", "launcher"],
    "-np 2 true": ['"-np"', "run"],
    "bench -n 0": ["--ranks", '"0"', "1 to 4096"],
    "bench -n 2 -z": ["-z needs a value"],
    "run -np": ["-np needs a value"],
    "bench -n 2x": ["--ranks", "2x"],
    "bench -n 2 --fast": ["--fast"],
    "bench -n 2 --fast 1": ["unknown flag --fast"],
    "bench --fast=yes barrier -n 2": ["unknown flag --fast "],
    "bench -n 2 -x 1": ["unknown flag -x"],
    "deadlock --fast 1": ["unknown flag --fast"],
    "run -n 2 --fast 1 true": ["unknown flag --fast"],
    "help frobnicate": ["frobnicate"],
    "bench -n 2 --format xml": ["--format", "xml", "csv"],
    "bench -n 2 -g 8": ["--ngpus", "CPU"],
    "bench -n 2 -t 2": ["--nthreads", "-n"],
    "bench -n 2 -z 0": ["--blocking", "-m"],
    "bench -n 2 -G 1": ["--cudagraph", "GPU"],
    "bench -n 2 -a 4": ["--average", "0 to 3"],
    "bench -n 2 -c -1": ["--check", '"-1"'],
    "bench -n 2 -m 0": ["--agg_iters"],
    "bench -n 2 -m 1000 -e 100G": ["--agg_iters", "memory"],
    "bench -n 2 -i 0": ["--stepbytes", "1 B or more"],
    "bench -n 2 -i 1": ["--stepbytes", "rows"],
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
        for command, name, value in (("bench", "UVCOLL_MODE", "eager"),
                                     ("bench", "UVCOLL_HOST_TIMEOUT", "1"),
                                     ("bench", "UVCOLL_ENCRYPT", "aes"),
                                     ("bench", "UVCOLL_GRACE", "soon"),
                                     *(("bench", "UVCOLL_PORT_RANGE", ports)
                                       for ports in ("9-8", "0-9", "1-65536", "1-2-3", "80-")),
                                     ("deadlock", "UVCOLL_PIPE_BYTES", "8G")):
            result = run(f"{command} -n 2", **{name: value})
            self.assertEqual(result.returncode, 2)
            self.assertIn(name, result.stderr)

    def test_a_step_factor_of_1_leaves_it_to_the_step_in_bytes(self) -> None:
        for steps in ("-f 1 -i 8", "-i 8 -f 1"):
            rows = run_json(f"bench -n 1 -e 24 --iters 1 {steps}")["rows"]
            self.assertEqual([row["size"] for row in rows], [8, 16, 24])

    def test_all_may_be_in_any_letter_case(self) -> None:
        rows = run_json("bench broadcast -n 2 -e 8 --iters 1 -r All")["rows"]
        self.assertEqual([row["root"] for row in rows], [0, 1])

    def test_help_and_version_need_no_other_arguments(self) -> None:
        self.assertRegex(output_of(run("--version")), r"^uvcoll \d+\.\d+\.\d+\n$")
        self.assertIn("--overlap", output_of(run("bench --help")))
        self.assertIn("--pipe-bytes", output_of(run("deadlock --help", UVCOLL_MODE="eager")))

    def test_help_is_also_a_command(self) -> None:
        for command in ("", "run", "check", "bench", "deadlock"):
            self.assertEqual(output_of(run(f"help {command}")), output_of(run(f"{command} --help")))
        self.assertEqual(output_of(run("help help")), output_of(run("--help")))

    def test_np_means_ranks_but_not_among_a_programs_arguments(self) -> None:
        for flag in ("-np 2", "-np=2", "--np 2", "--np=2"):
            self.assertEqual(run_json(f"bench barrier {flag} --iters 1")["ranks"], 2)
        self.assertEqual(run_json("deadlock -np 2 --pipe-bytes 4K")["ranks"], 2)
        for separator in ("", "--"):
            output = output_of(run(f"run -np 2 {separator} echo -np 3 help --help --fast"))
            self.assertEqual(output, "-np 3 help --help --fast\n" * 2)

    def test_min_ranks_warns_without_restarts_and_runs(self) -> None:
        result = run("run -n 3 --min-ranks 2 echo ran")
        self.assertEqual(output_of(result), "ran\n" * 3)
        self.assertRegex(result.stderr, "^uvcoll: warning: --min-ranks .* --max-restarts.*\n$")
        self.assertEqual(run("run -n 3 --min-ranks 2 --max-restarts 1 true").stderr, "")
        too_many = run("run -n 3 --min-ranks 4 true")
        self.assertRegex(too_many.stderr, "^uvcoll: --min-ranks is 4.*\n$")
