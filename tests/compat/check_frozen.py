"""Fails if a frozen folder differs from its manifest: check_frozen.py v0_1."""

import hashlib
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent

WHY = """\
{folder} stands for programs that users wrote against that release, and they do not change when
uvcoll does. Restore it. If one of its tests fails, mend the library or the command; put tests of
anything newer in a sibling folder."""


def differences(folder: str) -> list[str]:
    manifest = (HERE / f"{folder}.sha256").read_text().splitlines()
    recorded = {name: digest for digest, name in map(str.split, manifest)}
    present = {
        path.relative_to(HERE).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in (HERE / folder).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    return [
        f"{name} was {'removed' if name not in present else 'changed'}"
        for name in recorded
        if present.get(name) != recorded[name]
    ] + [f"{name} was added" for name in sorted(present.keys() - recorded.keys())]


if __name__ == "__main__":
    if found := differences(sys.argv[1]):
        sys.exit("\n".join([*found, WHY.format(folder=sys.argv[1])]))
