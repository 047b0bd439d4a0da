"""The Python programs of the manual run, and their assertions hold."""

import re

import pytest
from support import SOURCE, launch, program, run

PROGRAMS = re.findall(r"```python\n(.*?)```", (SOURCE / "docs/python.md").read_text(), re.DOTALL)


def test_there_are_programs():
    assert len(PROGRAMS) >= 3 and all("assert" in text for text in PROGRAMS)


@pytest.mark.parametrize("text", PROGRAMS, ids=range(len(PROGRAMS)))
def test_program(text):
    assert (run(*program(text)) if "spawn" in text else launch(2, text)) == ("", "")
