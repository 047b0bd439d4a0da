"""`uvcoll deadlock`."""

import resource
from typing import Any

from support import NUMBER, UVCOLL, Case, document, started, uvcoll

PAGE = resource.getpagesize()


class Deadlock(Case):
    def assert_study(self, study: Any, ranks: int, capacity: int) -> None:
        self.assert_has(study, command="deadlock", version=str, ranks=ranks, pipe_bytes=capacity,
                        rows=list, first_stall=dict)
        stall = study["first_stall"]
        self.assert_has(stall, chunk_bytes=int, size=stall["chunk_bytes"] * ranks, cycle=str)
        self.assertTrue(capacity // 2 < stall["chunk_bytes"] <= 2 * capacity, stall)

        chunks = [row["chunk_bytes"] for row in study["rows"]]
        self.assertEqual((chunks[0], chunks[-1]), (capacity // 64, capacity * 16))
        for row in study["rows"]:
            self.assert_has(row, chunk_bytes=int, size=row["chunk_bytes"] * ranks)
            for mode in ("concurrent", "even_odd", "send_first"):
                stalls = mode == "send_first" and row["chunk_bytes"] >= stall["chunk_bytes"]
                self.assert_has(row[mode], deadlock=stalls, time_us=None if stalls else NUMBER)

    def test_defaults_whatever_the_variables_say(self) -> None:
        result = uvcoll("deadlock -n 2 --json", UVCOLL_TRANSPORT="shm", UVCOLL_ALGORITHM="tree",
                        UVCOLL_RUN_TIMEOUT="1ms")
        self.assert_study(document(result), 2, 65536)

    def test_pipe_bytes_is_rounded_up_and_overrides_the_variable(self) -> None:
        result = uvcoll(f"deadlock --ranks 3 --pipe-bytes {3 * PAGE} --json",
                        UVCOLL_PIPE_BYTES=str(8 * PAGE))
        self.assert_study(document(result), 3, 4 * PAGE)

    def test_the_variable(self) -> None:
        result = uvcoll("deadlock -n 2 --json", UVCOLL_PIPE_BYTES=str(8 * PAGE))
        self.assert_study(document(result), 2, 8 * PAGE)

    def test_without_json_there_is_a_table(self) -> None:
        with started([UVCOLL, "deadlock", "-n", "2"]) as study:
            self.assertNotIn(study.stdout.read(1), ("", "{"))

    def test_a_bad_argument(self) -> None:
        self.assert_status(uvcoll("deadlock --ranks=-3"), 2)
