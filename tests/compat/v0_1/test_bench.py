"""`uvcoll bench`, and the flags of the command itself."""

import collections
import json
import os
from typing import Any

from support import (NUMBER, UVCOLL, Case, document, output, run_pair, started, uvcoll,
                     wait_until)

QUICK = "-w 0 --iters 2"

FLOATS = {"float16": 2, "bfloat16": 2, "float32": 4, "float64": 8}
INTEGERS = {f"{sign}int{bits}": bits // 8 for sign in ("", "u") for bits in (8, 16, 32, 64)}

# On 3 ranks, asked for 100 bytes: size, count, op, busbw over algbw, and which forms are timed.
BOTH, OUT, IN = ("out_of_place", "in_place"), ("out_of_place",), ("in_place",)
COLLECTIVES = {
    "all_reduce": (100, 25, "sum", 4 / 3, BOTH),
    "all_reduce_many": (100, 25, "sum", 4 / 3, IN),
    "all_reduce_custom": (100, 25, "custom", 4 / 3, IN),
    "reduce_scatter": (96, 8, "sum", 2 / 3, BOTH),
    "all_gather": (96, 8, "none", 2 / 3, BOTH),
    "gather": (96, 8, "none", 2 / 3, BOTH),
    "scatter": (96, 8, "none", 2 / 3, BOTH),
    "all_to_all": (96, 8, "none", 2 / 3, OUT),
    "broadcast": (100, 25, "none", 1, BOTH),
    "reduce": (100, 25, "sum", 1, BOTH),
    "exclusive_scan": (100, 25, "sum", 1, BOTH),
    "sendrecv": (100, 25, "none", 1, OUT),
    "barrier": (0, 0, "none", 1, OUT),
    "split": (0, 0, "none", 1, OUT),
}


def bench(words: str, **variables: str) -> Any:
    return document(uvcoll(f"bench {words} --json", **variables))


def column(words: str, *fields: str) -> list[Any]:
    rows = bench(f"{words} {QUICK}")["rows"]
    return [tuple(row[field] for field in fields) if fields[1:] else row[fields[0]] for row in rows]


class Command(Case):
    def test_help(self) -> None:
        for flag in ("-h", "--help"):
            for subcommand, flag_of_its_own in (("run", "--timeout"), ("bench", "--iters"),
                                                ("deadlock", "--pipe-bytes")):
                self.assertIn(subcommand, output(uvcoll(flag)))
                self.assertIn(flag_of_its_own, output(uvcoll(f"{subcommand} {flag}")))

    def test_version(self) -> None:
        version = bench(f"barrier -n 1 {QUICK}")["version"]
        self.assertRegex(version, r"^\d+\.\d+\.\d+")
        self.assertEqual(output(uvcoll("--version")).split()[:2], ["uvcoll", version])

    def test_a_bad_argument(self) -> None:
        self.assert_status(uvcoll("--never-a-flag"), 2)
        self.assert_status(uvcoll("bench --ranks=-3"), 2)

    def test_a_failed_job(self) -> None:
        result = uvcoll("bench -n 2 -b 1M -e 1M --mode send_first", UVCOLL_PIPE_BYTES="64K")
        self.assert_status(result, 1)


class Json(Case):
    def test_defaults(self) -> None:
        report = bench("-n 1 -e 8")
        self.assert_has(report, command="bench", version=str, collective="all_reduce", ranks=1,
                        cores=len(os.sched_getaffinity(0)), bind=True, mode="concurrent",
                        algorithm="automatic", transport="automatic", wrong=0, rows=list)
        (row,) = report["rows"]
        self.assert_has(row, size=8, count=2, type="float32", op="sum", iters=int)
        self.assertIn(row["iters"], range(20, 1001))

    def test_each_collective(self) -> None:
        for name, (size, count, op, factor, forms) in COLLECTIVES.items():
            with self.subTest(name):
                report = bench(f"{name} -n 3 -b 100 -e 100 {QUICK}")
                self.assert_has(report, collective=name, ranks=3, wrong=0)
                (row,) = report["rows"]
                self.assert_has(row, size=size, count=count, op=op, iters=2,
                                type="float32" if size else "none",
                                **{form: (dict, type(None)) for form in BOTH})
                for timing in (row[form] for form in forms):
                    self.assert_has(timing, time_us=NUMBER, algbw_gbps=NUMBER, busbw_gbps=NUMBER,
                                    median_us=NUMBER, p99_us=NUMBER,
                                    wrong=None if name == "barrier" else 0)
                    self.assert_close(timing["algbw_gbps"], size / timing["time_us"] / 1e3)
                    self.assert_close(timing["busbw_gbps"], timing["algbw_gbps"] * factor)
                    self.assertLessEqual(timing["median_us"], timing["p99_us"])

    def test_overlap(self) -> None:
        (row,) = bench("-n 2 -e 1K --overlap")["rows"]
        self.assert_has(row, size=1024, count=256, type="float32", op="sum", iters=10)
        overlap = row["overlap"]
        self.assert_has(overlap, sleep_ms=50, wrong=0, alone_us=NUMBER, post_us=NUMBER,
                        get_us=NUMBER, exposed_us=NUMBER, exposed_percent=NUMBER)
        self.assert_close(overlap["exposed_percent"],
                          100 * overlap["exposed_us"] / overlap["alone_us"])

    def test_without_json_there_is_a_table(self) -> None:
        self.assertIn("4096", output(uvcoll(f"bench -n 2 -b 4096 -e 4096 {QUICK}")))


class Flags(Case):
    def test_sizes(self) -> None:
        self.assertEqual(column("-n 1 -e 64", "size"), [8, 16, 32, 64])
        self.assertEqual(column("-n 1 -b 1K -e 20KiB -f 4", "size"), [1024, 4096, 16384])
        self.assertEqual(column("--ranks 1 --minbytes 12 --maxbytes=108 --stepfactor 3", "size"),
                         [12, 36, 108])

    def test_the_largest_size_by_default(self) -> None:
        self.assertEqual(column("broadcast -n 1 -d double -b 16 -f 1048576", "size"), [16, 2**24])
        self.assertEqual(column("broadcast -n 1 -d double -b 32 -f 1048576", "size"), [32])

    def test_each_type_and_op_by_name(self) -> None:
        aliases = {"half": "float16", "float": "float32", "Double": "float64"}
        for name in (*FLOATS, *INTEGERS, *aliases):
            self.assertEqual(column(f"-n 1 -e 8 -d {name}", "type"), [aliases.get(name, name)])
        for name in ("sum", "mean", "prod", "min", "max", "AVG"):
            self.assertEqual(column(f"-n 1 -e 8 -o {name}", "op"), [name.replace("AVG", "mean")])
        for name in ("bit_and", "bit_or", "bit_xor"):
            self.assertEqual(column(f"-n 1 -e 8 --datatype int8 --op {name}", "op"), [name])

    def test_all_types_and_ops(self) -> None:
        expected = {
            (name, op, 8 // size)
            for types, ops in ((FLOATS, "mean"), (INTEGERS, "bit_and bit_or bit_xor"))
            for name, size in types.items()
            for op in f"sum prod min max {ops}".split()
        }
        rows = column("-n 2 -e 8 -d all -o all", "type", "op", "count")
        self.assertLessEqual(expected, set(rows))

    def test_spellings_of_the_collective(self) -> None:
        for words in ("alltoall -n 1", "-n 1 All-To-All"):
            self.assert_has(bench(f"{words} -e 8 {QUICK}"), collective="all_to_all")

    def traced(self, words: str) -> list[Any]:
        """The events of a run, each with the name of its process as `rank`."""
        path = self.scratch("trace.json")
        bench(words, UVCOLL_TRACE=str(path))
        events = json.loads(path.read_text())["traceEvents"]
        names = {e["pid"]: e["args"]["name"] for e in events if e.get("name") == "process_name"}
        return [event | {"rank": names[event["pid"]]} for event in events if "cat" in event]

    def test_root(self) -> None:
        for flag, root in (("", "rank 0"), ("-r 1", "rank 1"), ("--root 2", "rank 2")):
            sent: Any = collections.Counter()
            for event in self.traced(f"scatter -n 3 -b 96K -e 96K {QUICK} {flag}"):
                if (event["cat"], event.get("name")) == ("work", "send"):
                    sent[event["rank"]] += event["args"]["bytes"]
            self.assertEqual(max(sent, key=sent.get), root)

    def test_warmup_and_iters(self) -> None:
        def calls(flags: str) -> int:
            events = self.traced(f"exclusive_scan -n 2 -e 8 {flags}")
            return sum((e["rank"], e["ph"], e.get("name")) == ("rank 1", "B", "exclusive_scan")
                       for e in events)

        least = calls("-w 0 --iters 1")
        for flags, more in (("-w 3 --iters 1", 3), ("--warmup_iters 1 --iters 2", 2),
                            ("--iters 1", 5)):
            self.assertEqual(calls(flags) - least, more * len(BOTH), flags)

    def test_buffers(self) -> None:
        self.assertEqual(column("all_reduce_many -n 2 -b 1K -e 1K --buffers 7", "count"), [256])

    def test_options_come_from_flags_and_then_from_variables(self) -> None:
        variables = {"UVCOLL_MODE": "even_odd", "UVCOLL_ALGORITHM": "direct",
                     "UVCOLL_TRANSPORT": "pipe", "UVCOLL_RUN_TIMEOUT": "1ms"}
        self.assert_has(bench(f"-n 2 -e 8 {QUICK}", **variables),
                        mode="even_odd", algorithm="direct", transport="pipe")
        for mode, algorithm, transport in (
            ("concurrent", "automatic", "automatic"), ("concurrent", "tree", "tcp"),
            ("concurrent", "direct", "shm"), ("even_odd", "halving_doubling", "pipe"),
            ("send_first", "ring", "pipe"),
        ):
            flags = f"--mode {mode} --algorithm {algorithm} --transport {transport}"
            self.assert_has(bench(f"-n 2 -e 8 {QUICK} {flags}", **variables),
                            mode=mode, algorithm=algorithm, transport=transport, wrong=0)

    def test_bind(self) -> None:
        self.assert_has(bench(f"-n 2 -e 8 {QUICK} --no-bind"), bind=False)
        self.assert_has(bench(f"-n 2 -e 8 {QUICK} --no-bind --bind"), bind=True)
        long_run = [UVCOLL, *"bench --bind -e 8 --overlap --iters 6000".split()]
        with started(long_run, RANK="0", WORLD_SIZE="1") as rank:
            wait_until(lambda: len(os.sched_getaffinity(rank.pid)) == 1 or rank.poll() is not None)
            self.assertIsNone(rank.poll())


class UnderALauncher(Case):
    WORDS = f"bench -e 8 {QUICK} --json".split()

    def test_uvcoll_run(self) -> None:
        report = document(uvcoll("run -n 3 --", UVCOLL, *self.WORDS))
        self.assert_has(report, ranks=3, bind=False, wrong=0)

    def test_master_addr_and_only_rank_0_prints(self) -> None:
        first, second = run_pair([UVCOLL, *self.WORDS])
        self.assert_has(document(first), ranks=2, wrong=0)
        self.assertEqual(output(second), "")
