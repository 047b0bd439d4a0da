"""Starts the two ranks of uvcoll_guest by hand, and reads what they say."""

import contextlib
import os
import socket
import subprocess

GUEST = os.environ["GUEST"]
UVCOLL = os.environ["CLI_UNDER_TEST"]
HANG = 100  # Seconds; only a guard.
NO_LEAK_CHECK = {"ASAN_OPTIONS": "detect_leaks=0"}

# The signal handlers here are unsafe on purpose, and a sleep at each exit would add up to minutes.
os.environ["TSAN_OPTIONS"] = (os.environ.get("TSAN_OPTIONS", "")
                              + " die_after_fork=0 report_signal_unsafe=0 atexit_sleep_ms=0")


@contextlib.contextmanager
def pair(*command, **variables):
    with socket.socket() as reserved, contextlib.ExitStack() as stack:
        reserved.bind(("127.0.0.1", 0))
        job = {**os.environ, "WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1",
               "MASTER_PORT": str(reserved.getsockname()[1]), **variables}
        ranks = []
        for rank in "01":
            ranks.append(stack.enter_context(subprocess.Popen(
                command, env={**job, "RANK": rank}, text=True, stdin=subprocess.PIPE,
                stdout=subprocess.PIPE, stderr=subprocess.PIPE)))
            stack.callback(ranks[-1].kill)
        yield ranks


def outcome(process):
    """Its lines of "label: text" as a dictionary, with its status and its standard error."""
    output, errors = process.communicate(timeout=HANG)
    said = dict(line.split(": ", 1) for line in output.splitlines())
    return {**said, "status": str(process.returncode), "errors": errors}
