"""Runs the real uvcoll command, which CTest names in CLI_UNDER_TEST."""

import json
import os
import subprocess
from typing import Any, Sequence

Result = subprocess.CompletedProcess[str]


def run_program(command: Sequence[str], seconds: int = 120, **environment: str) -> Result:
    """The caller's own uvcoll settings are left out."""
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("UVCOLL_")}
    return subprocess.run(
        command, env=inherited | environment, capture_output=True, text=True, timeout=seconds
    )


def run(arguments: str, **environment: str) -> Result:
    return run_program([os.environ["CLI_UNDER_TEST"], *arguments.split()], **environment)


def output_of(result: Result) -> str:
    if result.returncode != 0:
        raise AssertionError(f"{result.args} ended with {result.returncode}:\n{result.stderr}")
    return result.stdout


def run_json(arguments: str, **environment: str) -> Any:
    return json.loads(output_of(run(f"{arguments} --json", **environment)))
