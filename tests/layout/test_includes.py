"""Includes point one way, as docs/architecture.md says."""

import graphlib
import re
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# Each may include those before it.
LAYERS = ["base", "collectives", "transport", "engine", "loop", "join", "launch", "cli"]
# What the simulator runs has no thread, clock or descriptor, not even through another header.
SIMULATED = ("src/collectives/", "src/engine/")
SYSTEM = re.compile(r"thread|mutex|condition_variable|future|uv\.h|unistd\.h|sys/.*"
                    r"|src/base/(clock|descriptor)\.hpp")
PUBLIC = re.compile(r"\w+|include/uvcoll/.*")  # The standard library, and each other.


def includes_in(text):
    """The project's own files by their paths, and the others as they are spelled."""
    found = re.findall(r'^\s*#\s*include\s*([<"])(.+?)[>"]', text, re.MULTILINE)
    return [f"src/{name}" if quote == '"' else f"include/{name}" if name.startswith("uvcoll/")
            else name for quote, name in found]


def reached_from(path, graph):
    seen, todo = set(), [path]
    while todo:
        new = set(graph.get(todo.pop(), ())) - seen
        seen |= new
        todo += new
    return seen


def violations(graph):
    def layer(path):
        return LAYERS.index(path.split("/")[1])

    for path, included in graph.items():
        if path.startswith("include/"):
            yield from (f"{path} is public, and includes {name}"
                        for name in included if not PUBLIC.fullmatch(name))
            continue
        if path.split("/")[1] not in LAYERS:
            yield f"{path} is in no layer"
            continue
        for name in included:
            if name.startswith("src/") and name not in graph:
                yield f"{path} includes {name}, which is no path from src/"
            elif name.endswith(".cpp"):
                yield f"{path} includes the source file {name}"
            elif name.startswith("src/") and layer(name) > layer(path):
                yield f"{path} includes {name}, from a later layer"
        if path.startswith(SIMULATED):
            yield from (f"{path} is simulated, and reaches {name}"
                        for name in reached_from(path, graph) if SYSTEM.fullmatch(name))
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        yield "a cycle: " + " <- ".join(error.args[1])


class Includes(unittest.TestCase):
    def setUp(self):
        self.graph = {path.relative_to(ROOT).as_posix(): includes_in(path.read_text())
                      for top in ("include", "src") for path in (ROOT / top).rglob("*.[ch]pp")}

    def test_the_tree_keeps_the_rules(self):
        self.assertIn("src/engine/engine.hpp", self.graph["src/engine/engine.cpp"])
        self.assertEqual(list(violations(self.graph)), [])

    def test_each_rule_is_enforced(self):
        for path, include, complaint in [
            ("src/base/new.hpp", '"collectives/plan.hpp"', "from a later layer"),
            ("src/join/new.cpp", '"launch/supervisor.hpp"', "from a later layer"),
            ("src/base/new.hpp", '"../loop/runtime.hpp"', "no path from src/"),
            ("src/loop/new.cpp", '"loop/runtime.cpp"', "the source file"),
            ("src/engine/new.cpp", "<thread>", "is simulated"),
            ("src/engine/new.cpp", '"transport/link.hpp"', "reaches src/base/descriptor.hpp"),
            ("src/new/new.cpp", "<vector>", "in no layer"),
            ("src/loop/rank_state.hpp", '"loop/runtime.hpp"', "a cycle"),
            ("include/uvcoll/new.hpp", "<uv.h>", "is public"),
            ("include/uvcoll/new.hpp", "<spdlog/logger.h>", "is public"),
        ]:
            with self.subTest(path=path, include=include):
                graph = self.graph | {path: includes_in(f"#include {include}")}
                self.assertIn(complaint, "\n".join(violations(graph)))
