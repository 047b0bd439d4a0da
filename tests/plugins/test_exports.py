"""What a plugin that holds the static library shows to the rest of its process."""

import os
import re
import subprocess
import unittest
from typing import NamedTuple

GUESTS = ("GUEST_O0", "GUEST_O2", "GUEST_BARE")
# Mangled, since only there does a template's name come before its return type.
OURS = re.compile(r"_Z(T[ISV]|Z)?N[KRO]*6uvcoll")
INTERNAL = re.compile(OURS.pattern + "6detail")
# These lie in the user's coroutine frames, so they cannot be hidden.
IN_FRAMES = re.compile(INTERNAL.pattern + r"\d+(TaskPromise|FutureAwaiter)")
LINKERS_OWN = {"__bss_start", "_edata", "_end", "_fini", "_init"}


class Symbol(NamedTuple):
    binding: str
    visibility: str
    section: str
    name: str


def defined_in(variable, table="--dyn-syms"):
    listing = subprocess.run(["readelf", "--wide", table, os.environ[variable]], check=True,
                             capture_output=True, text=True).stdout
    rows = re.findall(r"^ *\d+: \S+ +\S+ \S+ +(\S+) +(\S+) +(\S+) (\S+)$", listing, re.MULTILINE)
    return [s for s in map(Symbol._make, rows) if s.section != "UND" and s.binding != "LOCAL"]


class Exports(unittest.TestCase):
    def assert_none(self, is_wrong):
        for guest in GUESTS:
            with self.subTest(guest):
                exported = defined_in(guest)
                self.assertIn("use_widely", [symbol.name for symbol in exported])
                self.assertEqual([symbol.name for symbol in exported if is_wrong(symbol)], [])

    def test_no_throw_is_wrapped(self):
        self.assert_none(lambda symbol: symbol.name.startswith("__cxa_"))

    def test_no_symbol_prevents_unloading(self):
        self.assert_none(lambda symbol: symbol.binding == "UNIQUE")

    def test_no_internals(self):
        self.assert_none(lambda s: INTERNAL.match(s.name) and not IN_FRAMES.match(s.name))

    def test_no_function_of_the_library(self):
        self.assert_none(lambda symbol: OURS.match(symbol.name) and symbol.binding != "WEAK")

    def test_no_template_of_the_headers_can_bind_to_another_copy(self):
        self.assert_none(lambda symbol: OURS.match(symbol.name) and symbol.visibility == "DEFAULT")

    def test_through_cmake_the_archive_adds_nothing(self):
        for guest in ("GUEST_O0", "GUEST_O2"):
            with self.subTest(guest):
                own = {symbol.name for symbol in defined_in(f"{guest}_OBJECT", "--syms")}
                added = {symbol.name for symbol in defined_in(guest)} - own
                self.assertEqual(added - LINKERS_OWN, set())
