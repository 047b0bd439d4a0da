#!/usr/bin/env python3
"""Runs PyTorch's own tests of a torch.distributed backend on uvcoll and on Gloo, and compares.

The tests are those of torch.testing._internal.distributed.distributed_test in the installed
PyTorch. They are imported once and always believe that they test Gloo, so both backends get the
same tests and take the same branches. Each test runs on freshly forked ranks, in which every
request for a Gloo group makes a group of the backend under test, under its own name. Each group
is asked what implements it, and a wrong answer fails the test.

Unlike in PyTorch's own runs, the tests of subgroups run from 3 ranks on, those of all_to_all
without MPI, and those for GPUs never. A test is skipped if its Python code tries to reach another
host, and fails if it outlasts the time limit.

The exit status is 1 if uvcoll does not pass a test that Gloo passes or, without Gloo, if it fails
any. The failures in EXPECTED are excepted.
"""

import argparse
import re
import sys
import textwrap
import time
from collections import Counter
from typing import NamedTuple

from pytorch_cases import FAILED, PASSED, SKIPPED, Outcome, Suite

BACKENDS = ("gloo", "uvcoll")


class Expected(NamedTuple):
    # A pattern for the error, so that another failure of the same test still counts.
    error: str
    why: str


TIMEOUT_WORDS = Expected(
    r'does not match "timed out: rank \d+ has waited',
    "it asserts Gloo's words for a timeout")
BYSTANDER_WORDS = Expected(
    r'does not match "rank 0 aborted the job: Rank \d+ failed to pass monitoredBarrier',
    "it asserts Gloo's words on the ranks that did arrive, where uvcoll names the missing one")
EXPECTED = {
    "test_barrier_timeout_full_group": TIMEOUT_WORDS,
    "test_barrier_timeout_global": TIMEOUT_WORDS,
    "test_barrier_timeout_group": TIMEOUT_WORDS,
    "test_ddp_logging_data_cpu": Expected(
        r"'custom' != 'uvcoll'",
        'DistributedDataParallel logs the name of any backend from outside PyTorch as "custom"'),
    "test_monitored_barrier_failure_order": BYSTANDER_WORDS,
    "test_monitored_barrier_gloo": BYSTANDER_WORDS,
    "test_monitored_barrier_gloo_rank_0_timeout": Expected(
        r"Rank 1 failed to pass monitoredBarrier in 0 ms",
        "with a timeout of 0, Gloo blames rank 0; uvcoll blames a missing rank and aborts the "
        "group, which the others may still be making"),
}

# The suite words these in many ways.
SKIP_GROUPS = {
    "disabled by PyTorch": r"github\.com/pytorch",
    "needs a GPU or another backend": r"(?i)gpu|cuda|nccl|mpi\b|ucc",
}

Results = dict[str, dict[str, Outcome]]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--backends", default=",".join(BACKENDS), help="default: %(default)s")
    parser.add_argument("--ranks", type=int, default=3, help="default: %(default)s")
    parser.add_argument("-k", dest="pattern", default="",
                        help="only the tests whose names contain this regular expression")
    parser.add_argument("--time-limit", type=float, default=60, metavar="SECONDS",
                        help="for each test (default: %(default)s)")
    parser.add_argument("-v", "--verbose", action="store_true",
                        help="list every test, and show the output of every failure")
    arguments = parser.parse_args()
    arguments.backends = list(dict.fromkeys(arguments.backends.split(",")))
    if not set(arguments.backends) <= set(BACKENDS):
        parser.error(f"--backends takes {' and '.join(BACKENDS)}")
    if arguments.ranks < 2 or arguments.time_limit <= 0:
        parser.error("--ranks must be at least 2, and --time-limit positive")
    try:
        arguments.pattern = re.compile(arguments.pattern)
    except re.error as error:
        parser.error(f"-k: {error}")
    return arguments


def describe(outcome: Outcome) -> str:
    reason = textwrap.shorten(outcome.reason, 300)
    return f"{outcome.status}: {reason}" if reason else outcome.status


def print_counts(results: Results, seconds: dict[str, float]):
    print(f"{'backend':8}{PASSED:>8}{FAILED:>8}{SKIPPED:>9}{'seconds':>9}")
    for backend, outcomes in results.items():
        counts = Counter(outcome.status for outcome in outcomes.values())
        print(f"{backend:8}{counts[PASSED]:8}{counts[FAILED]:8}{counts[SKIPPED]:9}"
              f"{seconds[backend]:9.1f}")


def skip_group(reason: str) -> str:
    return next((group for group, words in SKIP_GROUPS.items() if re.search(words, reason)), reason)


def print_skips(results: Results):
    counts = [Counter(skip_group(outcome.reason) for outcome in outcomes.values()
                      if outcome.status == SKIPPED) for outcomes in results.values()]
    if any(counts):
        print("\n" + "".join(f"{backend:>8}" for backend in results) + "  skipped because")
    for reason, _ in sum(counts, Counter()).most_common():
        print("".join(f"{count[reason]:8}" for count in counts) + f"  {reason}")


def judge(name: str, gloo: Outcome | None, uvcoll: Outcome | None) -> tuple[bool, str] | None:
    """Whether a test's outcomes are acceptable, and why. None if there is nothing to tell."""
    if uvcoll is None:
        return (True, "Gloo's own failure") if gloo.status == FAILED else None
    expected = EXPECTED.get(name)
    if uvcoll.status == FAILED:
        if expected and re.search(expected.error, uvcoll.reason):
            return True, f"expected: {expected.why}"
        if gloo and gloo.status == FAILED:
            return True, "fails on Gloo too"
        return False, "UNEXPECTED"
    if gloo and gloo.status != uvcoll.status:
        return (True, "better than Gloo") if uvcoll.status == PASSED else (False, "NOT RUN")
    if expected and uvcoll.status == PASSED:
        return True, "listed in EXPECTED, but passed"
    return None


def print_differences(results: Results, names: list[str], verbose: bool) -> int:
    """Returns how many are not acceptable."""
    bad = 0
    for name in names:
        outcomes = {backend: results[backend][name] for backend in results}
        verdict = judge(name, outcomes.get("gloo"), outcomes.get("uvcoll"))
        if verdict is None:
            continue
        acceptable, why = verdict
        bad += not acceptable
        print(f"\n{name}: {why}")
        for backend, outcome in outcomes.items():
            print(f"  {backend} {describe(outcome)}")
            if outcome.log and (verbose or not acceptable):
                print(textwrap.indent(outcome.log.rstrip(), "    "))
    return bad


def main() -> int:
    arguments = parse_arguments()
    suite = Suite(arguments.backends, arguments.ranks)
    names = list(filter(arguments.pattern.search, suite.names))
    results: Results = {backend: {} for backend in arguments.backends}
    seconds = dict.fromkeys(results, 0.0)
    for backend, outcomes in results.items():
        for name in names:
            start = time.monotonic()
            outcomes[name] = suite.run(name, backend, arguments.time_limit)
            took = time.monotonic() - start
            seconds[backend] += took
            if arguments.verbose:
                print(f"{took:5.2f} s {backend} {name} {describe(outcomes[name])}", flush=True)

    print_counts(results, seconds)
    print_skips(results)
    bad = print_differences(results, names, arguments.verbose)
    if all(outcome.status == SKIPPED for each in results.values() for outcome in each.values()):
        print("\nNo test ran.")
        return 1
    print(f"\nUnexpected outcomes: {bad}")
    return 1 if bad else 0


if __name__ == "__main__":
    sys.exit(main())
