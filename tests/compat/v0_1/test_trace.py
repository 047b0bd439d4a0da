"""The file that UVCOLL_TRACE names. Later releases may add events and fields."""

import json
import tempfile
from pathlib import Path
from typing import Any

from support import GUARD, NUMBER, RANK, Case, launched, output, run, run_pair


class Trace:
    def __init__(self, path: Path) -> None:
        self.document = json.loads(path.read_text())
        self.events = self.document["traceEvents"]
        # Rank 0 is known only by its name: viewers reserve pid 0, so it may have another.
        self.pids = {event["args"]["name"]: event["pid"]
                     for event in self.select(ph="M", name="process_name")}

    def select(self, **fields: Any) -> list[Any]:
        return [event for event in self.events if fields.items() <= event.items()]

    def of_rank(self, rank: int, **fields: Any) -> list[Any]:
        return self.select(pid=self.pids[f"rank {rank}"], **fields)


class OfAJob(Case):
    trace: Trace

    @classmethod
    def setUpClass(cls) -> None:
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "trace.json")
            path.write_text("an older file, which is replaced")
            output(run(launched(3, "varied"), UVCOLL_TRACE=str(path), UVCOLL_ALGORITHM="ring"))
            cls.trace = Trace(path)

    def test_the_document(self) -> None:
        self.assert_has(self.trace.document, displayTimeUnit="ns", otherData=dict)
        self.assert_has(self.trace.document["otherData"], job=str, epoch_ns=str)
        # Nanoseconds since 1970, on any day after 2001.
        self.assertGreater(int(self.trace.document["otherData"]["epoch_ns"]), 10**18)
        for phase in "BEXbe":
            self.assertTrue(self.trace.select(ph=phase), phase)
            for event in self.trace.select(ph=phase):
                self.assert_has(event, pid=int, tid=int, ts=NUMBER)

    def test_each_rank_is_a_process(self) -> None:
        self.assert_has(self.trace.pids, **{"rank 0": int, "rank 1": 1, "rank 2": 2})
        self.assertNotIn(self.trace.pids["rank 0"], (1, 2))
        for rank in range(3):
            order = self.trace.of_rank(rank, ph="M", name="process_sort_index")
            self.assertEqual({event["args"]["sort_index"] for event in order}, {rank})

    def test_each_group_is_a_track_of_calls(self) -> None:
        for rank in range(3):
            calls = self.trace.of_rank(rank, ph="B", cat="call")
            tracks: dict[int, list[str]] = {}
            for call in calls:
                self.assert_has(call["args"], call=str)
                tracks.setdefault(call["tid"], []).append(call["name"])
            self.assertCountEqual(tracks.values(),
                                  [["all_reduce", "split", "close"], ["broadcast", "close"]])
            for track in tracks:
                (label,) = self.trace.of_rank(rank, ph="M", name="thread_name", tid=track)
                self.assert_has(label["args"], name=str)

    def test_calls_hold_steps_which_hold_work_and_waits(self) -> None:
        parents = {"call": [], "step": ["call"], "work": ["call", "step"], "wait": ["call", "step"]}
        tracks = {(event["pid"], event["tid"]) for event in self.trace.select(cat="call")}
        self.assertEqual(len(tracks), 6)
        for pid, tid in tracks:
            begun: list[Any] = []
            for event in self.trace.select(pid=pid, tid=tid):
                if event["ph"] in ("B", "X") and event.get("cat") in parents:
                    around = [outer["cat"] for outer in begun if outer.get("cat") in parents]
                    self.assertEqual(around, parents[event["cat"]], event)
                if event["ph"] == "B":
                    begun.append(event)
                elif event["ph"] == "E":
                    self.assertLessEqual(begun.pop()["ts"], event["ts"])
            self.assertEqual(begun, [])

    def test_steps(self) -> None:
        names = [event["name"] for event in self.trace.of_rank(1, ph="B", cat="step")]
        self.assertEqual(names[:2], ["step 0", "step 1"])

    def test_work(self) -> None:
        (call,) = self.trace.of_rank(0, ph="B", cat="call", name="all_reduce")
        for name in ("send", "receive"):
            events = self.trace.of_rank(0, ph="X", cat="work", name=name, tid=call["tid"])
            for event in events:
                self.assert_has(event, dur=NUMBER)
                self.assert_has(event["args"], bytes=int)
            # A ring moves 4/3 of the 120,000 bytes, and the group's other calls next to nothing.
            moved = sum(event["args"]["bytes"] for event in events)
            self.assertTrue(160_000 <= moved < 200_000, moved)

    def test_waits(self) -> None:
        waits = self.trace.of_rank(0, ph="B", cat="wait")
        self.assertIn("wait to receive", [event["name"] for event in waits])
        for event in waits:
            if event["name"] in ("wait to receive", "wait to send"):
                self.assertIn(event["args"]["rank"], (1, 2))

    def message(self, rank: int, name: str, peer: int, tag: int) -> Any:
        """The end of the one such message."""
        (begin,) = self.trace.of_rank(rank, ph="b", cat="message", name=name)
        self.assert_has(begin["args"], rank=peer, tag=tag)
        self.assert_has(begin["id2"], local=str)
        (end,) = self.trace.of_rank(rank, ph="e", cat="message", name=name, id2=begin["id2"])
        return end

    def test_messages(self) -> None:
        self.assertNotIn("error", self.message(0, "send", peer=1, tag=7).get("args", {}))
        self.assertNotIn("error", self.message(1, "recv", peer=0, tag=7).get("args", {}))
        self.assert_has(self.message(2, "recv", peer=0, tag=8)["args"], error=str)

    def test_times_are_in_microseconds(self) -> None:
        # Rank 0 waits 50 ms before it sends, and the job ends within the guard.
        (send,) = self.trace.of_rank(0, ph="b", name="send")
        self.assertTrue(45_000 <= send["ts"] < GUARD * 1e6, send)


class OfAFailedJob(Case):
    def test_the_call_ends_with_its_error(self) -> None:
        path = self.scratch("trace.json")
        for result in run_pair([RANK, "mismatch"], UVCOLL_TRACE=str(path)):
            self.assert_status(result, 9)
        errors = [event["args"].get("error") for event in Trace(path).select(ph="E")
                  if "args" in event]
        self.assertIn(str, map(type, errors))
