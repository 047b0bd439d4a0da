"""uvcoll bench: its rows, its arithmetic and its result check."""

import json
import os
import tempfile
import unittest

from command import output_of, run, run_json

QUICK = "--iters 2 -w 1"
BOTH = ("out_of_place", "in_place")

# For 3 ranks and 24,000 bytes of float32: the count, busbw over algbw, and the placements.
EXPECTED = {
    "all_reduce": (6000, 4 / 3, BOTH),
    "reduce_scatter": (2000, 2 / 3, BOTH),
    "all_gather": (2000, 2 / 3, BOTH),
    "broadcast": (6000, 1, BOTH),
    "reduce": (6000, 1, BOTH),
    "gather": (2000, 2 / 3, BOTH),
    "scatter": (2000, 2 / 3, BOTH),
    "all_to_all": (2000, 2 / 3, ("out_of_place",)),
    "exclusive_scan": (6000, 1, BOTH),
    "sendrecv": (6000, 1, ("out_of_place",)),
    "all_reduce_many": (6000, 4 / 3, ("in_place",)),
    "all_reduce_custom": (6000, 4 / 3, ("in_place",)),
}


class BenchTest(unittest.TestCase):
    def test_each_collective_is_checked_and_counted_as_in_nccl_tests(self) -> None:
        for collective, (count, factor, placements) in EXPECTED.items():
            with self.subTest(collective):
                report = run_json(f"bench {collective} -n 3 -r 1 -b 24 -e 24000 -f 1000 {QUICK}")
                self.assertEqual([row["size"] for row in report["rows"]], [24, 24000])
                row = report["rows"][-1]
                self.assertEqual(row["count"], count)
                self.assertEqual(tuple(place for place in BOTH if row[place]), placements)
                for timing in (row[place] for place in placements):
                    self.assertEqual(timing["wrong"], 0)
                    self.assertAlmostEqual(timing["algbw_gbps"] * timing["time_us"], 24)
                    self.assertAlmostEqual(timing["busbw_gbps"] / timing["algbw_gbps"], factor)
                    self.assertLessEqual(timing["median_us"], timing["p99_us"])

    def test_calls_without_a_payload_have_one_row(self) -> None:
        for collective, wrong in (("barrier", None), ("split", 0), ("split_barrier_close", 0)):
            with self.subTest(collective):
                (row,) = run_json(f"bench {collective} -n 3 {QUICK}")["rows"]
                self.assertEqual((row["size"], row["out_of_place"]["wrong"]), (0, wrong))

    def test_buffers_may_be_in_shared_memory(self) -> None:
        report = run_json(f"bench -n 2 --memory shared -b 64K -e 64K {QUICK}")
        self.assertEqual((report["memory"], report["wrong"]), ("shared", 0))

    def test_all_means_every_type_and_op_that_go_together(self) -> None:
        floats, integers = 4, 8
        for collective, float_ops in (("all_reduce", 5), ("exclusive_scan", 4)):
            with self.subTest(collective):
                report = run_json(f"bench {collective} -n 3 -d all -o all -b 1K -e 1K {QUICK}")
                pairs = {(row["type"], row["op"]) for row in report["rows"]}
                self.assertEqual(len(pairs), floats * float_ops + integers * 7)
                self.assertEqual(report["wrong"], 0)

    def test_accepts_the_spellings_of_nccl_tests(self) -> None:
        (row,) = run_json(f"bench -n 2 --datatype half --op avg -b 1k -e 1K {QUICK}")["rows"]
        self.assertEqual((row["type"], row["op"], row["count"]), ("float16", "mean", 512))
        report = run_json(f"bench alltoall -n 2 -d double -e 16 {QUICK}")
        self.assertEqual(report["collective"], "all_to_all")

    def test_accepts_the_spellings_of_mpi_and_pytorch(self) -> None:
        for given, collective, dtype in (
            ("allreduce -d bf16", "all_reduce", "bfloat16"),
            ("ReduceScatter -d fp16", "reduce_scatter", "float16"),
            ("all_gather_perf -d fp64", "all_gather", "float64"),
            ("bcast -d fp32", "broadcast", "float32"),
        ):
            report = run_json(f"bench {given} -n 2 -b 64 -e 64 {QUICK}")
            self.assertEqual((report["collective"], report["rows"][0]["type"]), (collective, dtype))
        for flags, value in (("--algorithm auto --transport auto", "ring"), ("", "auto")):
            report = run_json(f"bench -n 2 -e 8 {flags} {QUICK}", UVCOLL_ALGORITHM=value)
            self.assertEqual((report["algorithm"], report["transport"]), ("automatic",) * 2)

    def test_a_command_line_of_nccl_tests_carries_over(self) -> None:
        flags = "-b 8 -e 40 -f 2 -i 16 -g 1 -t 1 -z 1 -p 0 -G 0 -c 1 -m 1 -a 1 -o sum -d float -r 0"
        report = run_json(f"bench -n 2 {flags} {QUICK}")
        self.assertEqual([row["size"] for row in report["rows"]], [8, 24, 40])
        report = run_json(f"bench -n 2 --stepbytes 16 --stepfactor 4 -e 40 {QUICK}")
        self.assertEqual([row["size"] for row in report["rows"]], [8, 32])

    def test_every_rank_can_be_the_root_in_turn(self) -> None:
        report = run_json(f"bench gather -n 3 -r all -b 24 -e 24 {QUICK}")
        self.assertEqual(([row["root"] for row in report["rows"]], report["wrong"]), ([0, 1, 2], 0))
        self.assertIn("\n# root 1\n", output_of(run(f"bench reduce -n 2 -r all -e 8 {QUICK}")))
        self.assertEqual(len(run_json(f"bench -n 3 -r all -e 8 {QUICK}")["rows"]), 1)

    def test_each_average_keeps_the_percentiles_in_order(self) -> None:
        for average in range(4):
            report = run_json(f"bench -n 3 -e 8 -a {average} {QUICK}")
            timing = report["rows"][0]["in_place"]
            self.assertEqual(report["average"], average)
            self.assertTrue(0 < timing["median_us"] <= timing["p99_us"], timing)

    def test_aggregated_calls_are_all_checked(self) -> None:
        for collective in (*EXPECTED, "split"):
            report = run_json(f"bench {collective} -n 3 -m 3 -c 2 -b 24K -e 24K {QUICK}")
            self.assertEqual((report["agg_iters"], report["wrong"]), (3, 0), collective)

    def test_aggregation_and_checks_make_as_many_calls_as_they_say(self) -> None:
        with tempfile.NamedTemporaryFile() as trace:
            run_json("bench alltoall -n 2 -e 8 -w 1 --iters 2 -m 5 -c 3", UVCOLL_TRACE=trace.name)
            with open(trace.name) as written:
                events = json.load(written)["traceEvents"]
        calls = [e for e in events if (e.get("cat"), e.get("name")) == ("call", "all_to_all")]
        self.assertEqual(len(calls), 2 * 5 * (1 + 2 + 2))

    def test_unchecked_results_are_not_called_right(self) -> None:
        report = run_json(f"bench -n 2 -e 8 -c 0 {QUICK}")
        self.assertEqual((report["wrong"], report["rows"][0]["in_place"]["wrong"]), (None, None))
        self.assertIn("not checked", output_of(run(f"bench -n 2 -e 8 -c 0 {QUICK}")))

    def test_sizes_round_down_to_equal_chunks_without_repeating_a_row(self) -> None:
        report = run_json(f"bench all_gather -n 3 -b 0 -e 40 {QUICK}")
        self.assertEqual([row["size"] for row in report["rows"]], [0, 12, 24])

    def test_table_has_a_row_for_each_size(self) -> None:
        lines = output_of(run(f"bench -n 1 -b 8 -e 128 -f 4 {QUICK}")).splitlines()
        timing = ["time", "algbw", "busbw", "#wrong", "median", "p99"]
        names = ["size", "count", "type", "op", *timing, *timing]
        self.assertIn(names, [line[1:].split() for line in lines])
        rows = [line.split() for line in lines if not line.startswith("#")]
        self.assertEqual([row[0] for row in rows], ["8", "32", "128"])
        self.assertEqual({len(row) for row in rows}, {len(names)})

    def test_flags_override_the_environment(self) -> None:
        report = run_json(
            f"bench -n 2 -e 8 --algorithm RING --bind --no-bind {QUICK}",
            UVCOLL_ALGORITHM="tree",
            UVCOLL_TRANSPORT="pipe",
        )
        settings = (report["algorithm"], report["transport"], report["bind"])
        self.assertEqual(settings, ("ring", "pipe", False))

    def test_overlap_outlasts_the_run_timeout(self) -> None:
        (row,) = run_json(f"bench -n 2 --overlap -e 1M {QUICK}", UVCOLL_RUN_TIMEOUT="20ms")["rows"]
        overlap = row["overlap"]
        self.assertEqual((row["size"], overlap["wrong"]), (1 << 20, 0))
        share = 100 * overlap["exposed_us"] / overlap["alone_us"]
        self.assertAlmostEqual(overlap["exposed_percent"], share)

    def test_a_failed_job_fails_the_command(self) -> None:
        result = run(f"bench -n 2 --mode send_first -b 8M -e 8M {QUICK}", UVCOLL_PIPE_BYTES="64K")
        self.assertEqual(result.returncode, 1)
        self.assertIn("deadlock", result.stderr.lower())

    def test_a_corrupted_payload_is_counted_and_fails_the_command(self) -> None:
        result = run(
            f"bench broadcast -n 2 --transport pipe -b 1M -e 1M --json {QUICK}",
            LD_PRELOAD=os.environ["CORRUPT_READS"],
            ASAN_OPTIONS="verify_asan_link_order=0",
        )
        self.assertEqual(result.returncode, 1)
        self.assertIn("wrong elements", result.stderr)
        (row,) = json.loads(result.stdout)["rows"]
        for place in BOTH:
            self.assertGreater(row[place]["wrong"], 0)
