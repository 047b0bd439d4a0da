"""Reductions give the bits that version 0.1 gave, which bits.txt records."""

import os
from pathlib import Path

from support import Case, output, run

COLUMNS = [
    f"{type_name} {call}"
    for type_name in ("float", "double", "float16", "bfloat16")
    for call in ("all_reduce", "reduce", "reduce_scatter", "exclusive_scan", "other forms")
]


def digests_of(world: str, algorithm: str, mode: str, transport: str) -> list[str]:
    result = run([os.environ["COMPAT_BITS"], world], UVCOLL_ALGORITHM=algorithm, UVCOLL_MODE=mode,
                 UVCOLL_TRANSPORT=transport, UVCOLL_RUN_TIMEOUT="0")
    return output(result).split()


class Bits(Case):
    def test_every_recorded_job(self) -> None:
        lines = Path(__file__).with_name("bits.txt").read_text().splitlines()
        rows = [line.split() for line in lines if not line.startswith("#")]
        self.assertEqual(len(rows), 85)
        for world, algorithm, mode, transport, *recorded in rows:
            with self.subTest(world=world, algorithm=algorithm, mode=mode, transport=transport):
                now = digests_of(world, algorithm, mode, transport)
                changed = [name for i, name in enumerate(COLUMNS) if now[i] != recorded[i]]
                self.assertEqual(changed, [], "these results have other bits than in version 0.1")
