"""Runs each case of the program in api/, in a process of its own."""

import os

from support import GUARD, Case, launched, output, records, run


class Api(Case):
    def test_every_case(self) -> None:
        program = os.environ["COMPAT_API"]
        names = output(run([program])).split()
        self.assertEqual(len(names), 43)
        for name in names:
            with self.subTest(name):
                self.assert_status(run([program, name], UVCOLL_RUN_TIMEOUT=str(GUARD // 2)), 0)

    def test_the_applications_own_loop(self) -> None:
        for ranks, total in ((1, 1), (3, 6)):
            seen = {"sum": total, "on_loop_thread": 1, "finished_in_loop": 1, "loop_close": 0}
            self.assertEqual(records(run(launched(ranks, "loop"))), [seen] * ranks)
