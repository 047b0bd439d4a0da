"""What a job's processes hold, read from /proc."""

import os
import stat
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Iterable, Iterator


@dataclass(frozen=True)
class Footprint:
    bytes: int
    descriptors: int


def _sizes_in(path: Path) -> dict[str, int]:
    rows = (line.split() for line in path.read_text().splitlines() if line.endswith(" kB"))
    return {row[0].rstrip(":"): int(row[1]) * 1024 for row in rows}


def _memory_files(process: Path) -> Iterator[os.stat_result]:
    """Those that it has open or, if we may look, mapped."""
    for folder in ("fd", "map_files"):
        with suppress(PermissionError):
            for link in os.scandir(process / folder):
                with suppress(FileNotFoundError):
                    if os.readlink(link).startswith(("/memfd:", "/dev/shm/", "/dev/zero")):
                        yield link.stat()


def footprint(process_ids: Iterable[int]) -> Footprint:
    """Each page counts once. So do page tables, but not the kernel's pipe and socket buffers."""
    private = mapped = descriptors = 0
    files: dict[tuple[int, int], int] = {}
    for process in (Path("/proc", str(number)) for number in process_ids):
        shares = _sizes_in(process / "smaps_rollup")
        mapped += shares["Pss_Shmem"]
        private += shares["Pss"] - shares["Pss_Shmem"] + _sizes_in(process / "status")["VmPTE"]
        descriptors += len(os.listdir(process / "fd"))
        files |= {(file.st_dev, file.st_ino): file.st_blocks * 512
                  for file in _memory_files(process) if stat.S_ISREG(file.st_mode)}
    # A file's blocks include the pages that are reserved and that nobody has touched.
    return Footprint(private + max(mapped, sum(files.values())), descriptors)
