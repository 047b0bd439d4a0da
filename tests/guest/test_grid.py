"""Fork, exit, destruction and calls, in every place where a program can make them.

Each gives a clean result or a named error: never a hang, a crash or wrong data.
"""

import os
import unittest
from concurrent.futures import ThreadPoolExecutor

from job import GUEST, NO_LEAK_CHECK, outcome, pair

THREADS = {"main", "worker"}
CALLBACKS = {"continuation", "unattended_continuation", "task", "log_handler"}
UNDER_LOCK = {"reduction", "handler_above_call"}
HANDLER = "handler_above_wait"  # Its signal may still land under the lock.
STATICS = {"new_static", "old_static"}  # The second is destroyed after the rank has left.
PLACES = THREADS | CALLBACKS | UNDER_LOCK | {HANDLER} | STATICS

# It crashes if a child's last thread is not its first, and it puts off signal handlers.
THREAD_SANITIZER = os.environ["SANITIZE"] == "thread"

INHERITED = "UsageError: this Comm or Future was inherited through fork.*"
REENTERED = "UsageError: a reduction function or signal handler must not call uvcoll"
LEFT = "PeerError 1: rank 1 left while rank 0 still needed it.*"
HAS_LEFT = "PeerError 1: rank 1 has left the job"
CLEAN = {"status": "0", "errors": ""}
UNHARMED = {"call": "2", "after": "2", "close": "0", **CLEAN}


def undisturbed(place):
    """What rank 0 and rank 1 say if the action has no effect on the job."""
    if place == "old_static":
        return {"call": "2", "after": LEFT, **CLEAN}, {"call": "2", "after": HAS_LEFT, **CLEAN}
    return UNHARMED, UNHARMED


def failed(place, error):
    """The same if it fails the job, which may catch rank 0 still in the first call."""
    if place == "old_static":
        return undisturbed(place)
    return ({"call": f"2|{error}", "after": error, **CLEAN},
            {"call": error if place in UNDER_LOCK else "2", "after": error, **CLEAN})


class Grid(unittest.TestCase):
    def check(self, action, expect, places=PLACES, modes=("thread", "caller"), **variables):
        """`expect(place)` gives the patterns for what the two ranks say."""
        def run(cell):
            with pair(GUEST, action, *cell, **variables) as (peer, actor):
                return [outcome(actor), outcome(peer)][::-1]

        cells = [(place, progress) for place in sorted(places) for progress in modes
                 if (place, progress) != ("unattended_continuation", "caller")]
        with ThreadPoolExecutor(4) as pool:
            for cell, results in zip(cells, pool.map(run, cells)):
                for rank, (said, patterns) in enumerate(zip(results, expect(cell[0]))):
                    with self.subTest(action, cell=cell, rank=rank):
                        for label, pattern in patterns.items():
                            self.assertRegex(said.get(label, "nothing"), rf"\A({pattern})\Z", said)


class Fork(Grid):
    """A child has lost the other threads, so a leak check would report all that only they reach."""

    def check_child(self, action, child, **settings):
        def expect(place):
            peer, parent = undisturbed(place)
            return peer, {**parent, "forked": "0",
                          **{f"child's {label}": text for label, text in child.items()}}

        self.check(action, expect, **settings)

    def test_the_child_finds_the_job_inert_and_makes_its_own(self):
        inert = dict.fromkeys(["post", "get", "then", "wait"], INHERITED)
        for transport in ("shm", "pipe", "tcp"):
            self.check_child("fork", {**inert, "links": "0", "own job": "20"},
                             UVCOLL_TRANSPORT=transport)

    def test_the_child_exits(self):
        self.check_child("fork_and_exit", {}, **NO_LEAK_CHECK)

    def test_the_child_returns_into_the_library(self):
        # On any other thread than main it has nothing to return to, and ends.
        on_main = {"places": PLACES - {"worker"}, "modes": ["caller"]} if THREAD_SANITIZER else {}
        self.check_child("fork_and_go_on", {"after": f"{INHERITED}|nothing"}, **on_main,
                         **NO_LEAK_CHECK)
        self.check("fork_and_go_on", lambda _: (UNHARMED, {"child's after": INHERITED}), {"main"},
                   **NO_LEAK_CHECK)


class Exit(Grid):
    def test_success_is_a_clean_leave(self):
        for transport in ("shm", "tcp"):
            self.check("exit0", lambda _: ({"call": f"2|{LEFT}", "after": LEFT, **CLEAN}, CLEAN),
                       UVCOLL_TRANSPORT=transport)

    def test_any_other_status_is_a_death(self):
        def expect(place):
            died = LEFT if place in STATICS else "PeerError 1: rank 1 died.*"
            return {"call": f"2|{died}", "after": died, **CLEAN}, {"status": "3", "errors": ""}

        self.check("exit3", expect)


class Destruction(Grid):
    def test_the_last_comm_closes_cleanly(self):
        self.check("just_destroy_comm", lambda _: ({"call": "2", "close": "0", **CLEAN},
                                                   {"call": "2", **CLEAN}))

    def test_the_last_comm_delivers_its_send(self):
        for transport in ("shm", "pipe", "tcp"):
            self.check("destroy_comm", lambda _: ({"message": "7", "close": "0", **CLEAN}, CLEAN),
                       THREADS | CALLBACKS, UVCOLL_TRANSPORT=transport)
        self.check("destroy_comm", lambda _: ({"message": LEFT}, CLEAN), STATICS)

    def test_a_ready_future(self):
        self.check("drop_ready", undisturbed)

    def test_an_unfinished_borrow_fails_the_job_where_it_cannot_wait(self):
        dropped = "PeerError 1: rank 1 dropped the future of an unfinished borrowing call .*"
        self.check("drop_borrow", lambda place: failed(place, dropped),
                   PLACES - THREADS - ({HANDLER} if THREAD_SANITIZER else set()))


class Calls(Grid):
    def test_abort(self):
        aborted = "PeerError 1: rank 1 aborted the job: on purpose"
        self.check("abort", lambda place: failed(place, aborted))

    def test_then(self):
        def expect(place):
            peer, actor = undisturbed(place)
            if place == HANDLER:
                return peer, {**actor, "then": f"0|{REENTERED}"}
            return peer, {**actor, **({"then": REENTERED, "ready": "2"} if place in UNDER_LOCK
                                      else {"then": "0", "ready": "3"})}

        self.check("then", expect)

    def test_wait(self):
        def expect(place):
            peer, actor = undisturbed(place)
            return peer, {**actor, "wait": (
                REENTERED if place in UNDER_LOCK
                else "UsageError: a continuation .* must not wait.*" if place in CALLBACKS
                else "5|UsageError: .*signal handler must not.*" if place == HANDLER
                else HAS_LEFT if place == "old_static" else "5")}

        self.check("wait", expect)
