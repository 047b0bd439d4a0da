"""Tells an extension module when its process ends. Each has a copy of the library."""

import atexit
import os
import sys
from collections.abc import Callable


class _AfterExitHandlers:
    """`atexit` drops its handlers once all have run, and those may still need callbacks."""

    def __init__(self, action: Callable[[], None]) -> None:
        self._action = action
        self._is_exiting = False

    def __call__(self) -> None:
        self._is_exiting = True

    def __del__(self) -> None:
        if self._is_exiting:
            self._action()


class ExitHooks:
    def __init__(self, stop_callbacks: Callable[[], None], leave_jobs: Callable[[], None]) -> None:
        atexit.register(_AfterExitHandlers(stop_callbacks))
        self._leave_jobs = leave_jobs
        self._watched_process = 0

    def before_joining(self) -> None:
        """A process that `multiprocessing` has forked ends with `_exit`, which looks like death."""
        multiprocessing = sys.modules.get("multiprocessing")
        if (
            multiprocessing
            and self._watched_process != os.getpid()
            and multiprocessing.parent_process()
            and multiprocessing.get_start_method() != "spawn"
        ):
            self._watched_process = os.getpid()
            multiprocessing.util.Finalize(None, self._leave_jobs, exitpriority=-1000)
