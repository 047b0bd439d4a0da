"""Runs the named tests, and tells CTest if any was skipped. CI may skip none."""

import os
import sys
import unittest

SKIPPED = 77

result = unittest.main(module=None, exit=False, verbosity=2).result
if not result.wasSuccessful() or result.testsRun + len(result.skipped) == 0:
    sys.exit(1)
if result.skipped:
    sys.exit("CI must not skip tests" if os.environ.get("CI") == "true" else SKIPPED)
