"""The Python that runs the rank programs in bench/python."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Sequence

from .builds import SOURCE_DIR
from .processes import BenchError, finish, started

DEFAULT_PYTHON = SOURCE_DIR / "build-python" / "environment" / "bin" / "python"
_ADVICE = "run scripts/test-python to make an environment, or name another with --python"
# Importing them would take seconds.
_PRINT_MISSING = """\
import importlib.util, sys
print(*(name for name in sys.argv[1:] if not importlib.util.find_spec(name)))
"""


@dataclass(frozen=True)
class Interpreter:
    path: str

    def program(self, name: str) -> list[str]:
        return [self.path, str(SOURCE_DIR / "bench" / "python" / f"{name}.py")]

    def ask(self, code: str, *arguments: str) -> str:
        with started([self.path, "-c", code, *arguments], {}) as process:
            return finish(process, f"--python {self.path}", timeout_s=60)[0].strip()


def find_interpreter(path: Path, packages: Sequence[str]) -> Interpreter:
    if not (found := shutil.which(path)):
        raise BenchError(f"there is no interpreter {path}; {_ADVICE}")
    # Not resolved, since a virtual environment's interpreter is a link that leads out of it.
    python = Interpreter(str(Path(found).absolute()))
    if missing := python.ask(_PRINT_MISSING, *packages).split():
        raise BenchError(f"{path} lacks {' and '.join(missing)}; {_ADVICE}")
    return python
