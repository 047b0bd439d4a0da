"""The variables that the library reads. test_bits.py shows the effect of UVCOLL_ALGORITHM, and
test_trace.py that of UVCOLL_TRACE."""

import json
import select
import time
from typing import Any

from support import (RANK, Case, Result, document, finish, launched, output, records,
                     reserved_port, run, run_pair, run_ranks, started)

DEFAULTS = {"mode": 0, "algorithm": 0, "transport": 0, "pipe_bytes": 0, "op_timeout": 1_800_000,
            "run_timeout": 60_000, "zero_copy": 1, "stall_warning": 60_000,
            "host_timeout": 30_000, "join_timeout": 300_000}

KIB = 1024
SPELLINGS = {
    "mode": {"concurrent": 0, "even_odd": 1, "send_first": 2, "Even-Odd": 1, "": 0},
    "algorithm": {"automatic": 0, "ring": 1, "direct": 2, "halving_doubling": 3, " TREE ": 4},
    "transport": {"automatic": 0, "pipe": 1, "shm": 2, "tcp": 3},
    "pipe_bytes": {"4096": 4096, "8192b": 8192, "64K": 64 * KIB, "64kB": 64 * KIB,
                   "1.5 KiB": 1536, "1M": KIB**2, "1MB": KIB**2, "1MiB": KIB**2, "1G": KIB**3,
                   "1gb": KIB**3, "1GiB": KIB**3},
    "op_timeout": {"500ms": 500, "7": 7000, "0.25": 250, "3S": 3000, "3 sec": 3000, "2m": 120_000,
                   "2min": 120_000, "1h": 3_600_000, "0": 0},
    "run_timeout": {"5s": 5000, "0": 0},
    "zero_copy": {"0": 0, "1": 1, "off": 0, "on": 1, "False": 0, "true": 1, "no": 0, "YES": 1},
    "stall_warning": {"6s": 6000, "0": 0},
    "host_timeout": {"2s": 2000, "0": 0},
    "join_timeout": {"8s": 8000, "0": 0},
}


def error_of(result: Result) -> Any:
    return json.loads(result.stdout.splitlines()[-1]).get("error")


class FromEnv(Case):
    def test_defaults(self) -> None:
        self.assertEqual(document(run([RANK, "options"])), DEFAULTS)

    def test_each_variable_sets_its_field_and_no_other(self) -> None:
        for field, spellings in SPELLINGS.items():
            for text, value in spellings.items():
                with self.subTest(field=field, text=text):
                    result = run([RANK, "options"], **{f"UVCOLL_{field.upper()}": text})
                    self.assertEqual(document(result), DEFAULTS | {field: value})


class Effects(Case):
    def links(self, **variables: str) -> Any:
        return records(run(launched(2, "links"), **variables))[0]

    def test_transport_tcp(self) -> None:
        self.assertGreater(self.links(UVCOLL_TRANSPORT="tcp")["tcp_connections"], 0)

    def test_transport_shm(self) -> None:
        self.assertGreater(self.links(UVCOLL_TRANSPORT="shm")["shared_mappings"], 0)

    def test_transport_pipe_with_pipe_bytes_and_no_zero_copy(self) -> None:
        links = self.links(UVCOLL_TRANSPORT="pipe", UVCOLL_PIPE_BYTES="128K", UVCOLL_ZERO_COPY="0")
        self.assert_has(links, largest_pipe=128 * KIB, vmsplice_calls=0)

    def test_mode(self) -> None:
        pipes = {"UVCOLL_PIPE_BYTES": "64K"}
        for result in run_pair([RANK, "fill"], UVCOLL_MODE="even_odd", **pipes):
            self.assert_status(result, 0)
        results = run_pair([RANK, "fill"], UVCOLL_MODE="send_first", **pipes)
        self.assertIn("DeadlockError", map(error_of, results))

    def test_run_timeout(self) -> None:
        self.assertEqual(error_of(run([RANK, "sleep"], UVCOLL_RUN_TIMEOUT="50ms")), "TimeoutError")

    def test_op_timeout(self) -> None:
        with reserved_port() as port:
            job = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}
            with started([RANK, "hold"], RANK="0", **job):
                waiter = run([RANK, "hold"], RANK="1", UVCOLL_OP_TIMEOUT="50ms", **job)
        self.assertEqual(error_of(waiter), "TimeoutError")

    def test_stall_warning(self) -> None:
        with started(launched(2, "hold"), UVCOLL_STALL_WARNING="20ms") as job:
            # Less than the default, which would warn too.
            self.assertTrue(select.select([job.stderr], [], [], 55)[0])
            self.assert_status(finish(job), 0)

    def test_log_levels(self) -> None:
        for level, speaks in (("trace", True), ("DEBUG", True), ("warn", False), ("error", False),
                              ("critical", False), ("off", False)):
            with self.subTest(level):
                result = run(launched(2, "join"), UVCOLL_LOG=level, UVCOLL_STALL_WARNING="0")
                self.assertEqual(len(records(result)), 2)
                self.assertEqual("rank 1" in result.stderr, speaks, result.stderr)
        self.assert_has(document(run([RANK, "join"], UVCOLL_LOG="info")), world=1)

    def test_log_off_silences_a_warning(self) -> None:
        with started(launched(2, "hold"), UVCOLL_STALL_WARNING="10ms", UVCOLL_LOG="off") as job:
            job.stdout.readline()
            time.sleep(0.3)
            result = finish(job)
        self.assertEqual((result.returncode, result.stderr), (0, ""))


class OtherLaunchers(Case):
    def assert_one_job(self, results: list[Result]) -> None:
        world = len(results)
        total = world * (world + 1) // 2
        self.assertEqual([document(result) for result in results],
                         [{"rank": rank, "world": world, "sum": total} for rank in range(world)])

    def test_no_launcher_or_a_world_of_one(self) -> None:
        self.assert_one_job([run([RANK, "join"])])
        self.assert_one_job([run([RANK, "join"], RANK="0", WORLD_SIZE="1")])

    def test_master_addr_in_any_order(self) -> None:
        with reserved_port() as port:
            results = run_ranks([RANK, "join"], *({"RANK": rank} for rank in "210"),
                                WORLD_SIZE="3", MASTER_ADDR="localhost", MASTER_PORT=str(port))
        self.assert_one_job(results[::-1])

    def test_the_settings_of_a_cluster(self) -> None:
        self.assert_one_job(run_pair([RANK, "join"], UVCOLL_TOKEN="a shared secret",
                                     UVCOLL_IFACE="lo", UVCOLL_TRANSPORT="tcp",
                                     UVCOLL_HOST_TIMEOUT="2m", UVCOLL_JOIN_TIMEOUT="0"))

    def test_a_token_keeps_jobs_apart(self) -> None:
        with reserved_port() as port:
            job = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}
            with started([RANK, "join"], RANK="0", UVCOLL_TOKEN="one", **job):
                stranger = run([RANK, "join"], RANK="1", UVCOLL_TOKEN="another",
                               UVCOLL_JOIN_TIMEOUT="3s", **job)
        self.assert_status(stranger, 9)

    def test_join_timeout(self) -> None:
        with reserved_port() as port:
            alone = run([RANK, "join"], RANK="0", WORLD_SIZE="2", MASTER_ADDR="127.0.0.1",
                        MASTER_PORT=str(port), UVCOLL_JOIN_TIMEOUT="50ms")
        self.assertEqual(error_of(alone), "TimeoutError")

    def test_uvcoll_port_overrides_master_port(self) -> None:
        with reserved_port() as port, reserved_port() as unused:
            self.assert_one_job(run_ranks(
                [RANK, "join"],
                {"RANK": "0", "MASTER_PORT": str(unused), "UVCOLL_PORT": str(port)},
                {"RANK": "1", "MASTER_PORT": str(port)},
                WORLD_SIZE="2", MASTER_ADDR="127.0.0.1"))

    def test_torchruns_agent_moves_the_job_to_the_next_port(self) -> None:
        with reserved_port() as port:
            self.assert_one_job(run_ranks(
                [RANK, "join"],
                {"RANK": "0", "LOCAL_RANK": "0"},
                {"RANK": "1", "LOCAL_RANK": "1", "UVCOLL_PORT": str(port)},
                WORLD_SIZE="2", LOCAL_WORLD_SIZE="2", MASTER_ADDR="127.0.0.1",
                MASTER_PORT=str(port - 1), TORCHELASTIC_RUN_ID="none",
                TORCHELASTIC_USE_AGENT_STORE="True"))

    def test_plain_srun(self) -> None:
        with reserved_port() as port:
            self.assert_one_job(run_ranks(
                [RANK, "join"], {"SLURM_PROCID": "0"}, {"SLURM_PROCID": "1"},
                SLURM_STEP_NUM_TASKS="2", MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port)))

    def test_a_child_without_the_ticket_is_a_world_of_one(self) -> None:
        script = 'env -u UVCOLL_TICKET -u RANK -u WORLD_SIZE "$0" join && exec "$0" join'
        lines = output(run([*launched(2, "join")[:-2], "sh", "-c", script, RANK])).splitlines()
        self.assertEqual(sorted(json.loads(line)["world"] for line in lines), [1, 1, 2, 2])
