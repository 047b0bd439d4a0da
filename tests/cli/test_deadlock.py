"""uvcoll deadlock: which cells stall, and where the first stall is."""

import mmap
import unittest

from command import output_of, run, run_json


class DeadlockTest(unittest.TestCase):
    def test_only_send_first_stalls_and_only_once_a_chunk_fills_the_pipe(self) -> None:
        study = run_json(f"deadlock -n 3 --pipe-bytes {3 * mmap.PAGESIZE}")
        capacity = study["pipe_bytes"]
        self.assertEqual(capacity, 4 * mmap.PAGESIZE)

        stall = study["first_stall"]
        self.assertLessEqual(stall["chunk_bytes"], capacity)
        self.assertGreater(stall["chunk_bytes"], capacity - mmap.PAGESIZE)
        self.assertEqual(stall["size"], 3 * stall["chunk_bytes"])
        for rank in range(3):
            self.assertIn(f"rank {rank}", stall["cycle"])

        self.assertEqual({row["send_first"]["deadlock"] for row in study["rows"]}, {False, True})
        for row in study["rows"]:
            stalls = row["chunk_bytes"] >= stall["chunk_bytes"]
            self.assertEqual(row["send_first"]["deadlock"], stalls)
            self.assertEqual(row["send_first"]["time_us"] is None, stalls)
            self.assertFalse(row["concurrent"]["deadlock"] or row["even_odd"]["deadlock"])

    def test_table_pins_its_settings_and_ends_with_the_stall_and_the_cycle(self) -> None:
        text = output_of(run("deadlock -n 2", UVCOLL_TRANSPORT="shm", UVCOLL_ALGORITHM="tree"))
        self.assertRegex(text, r"array +chunk +concurrent +even_odd +send_first\n")
        self.assertRegex(text, r"2 MiB +1 MiB +[\d.]+ us +[\d.]+ us +DEADLOCK\n")
        self.assertRegex(text, r"(?s)first stalls at .* hold 65536\..*rank 1")
