"""`python -m uvcoll` is the `uvcoll` command of this installation."""

import os
import signal
import sys
from importlib import metadata

if __name__ == "__main__":
    command = next(path for path in metadata.files("uvcoll") or () if path.name == "uvcoll")
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(str(command.locate()), ["uvcoll", *sys.argv[1:]])
