"""What the tests of clusters share."""

import os
import time
import unittest

from hosts import Cluster

RANK = os.environ["CLUSTER_RANK"]
HANG = 100  # Seconds; only a guard.
PORT = 29500
TOKEN = "the tests' own token"
HOST_TIMEOUT = 5  # Seconds.
HEAD_START = 0.3  # Seconds. The tests pass whichever rank is first; this varies which is.


def sums(world):
    return [f"rank {rank} of {world}: {sum(range(world))}" for rank in range(world)]


def finish(process):
    """Its status and its output. Its input stays open, so a rank that awaits some still does."""
    output = process.stdout.read()
    return process.wait(HANG), output


def release(process):
    process.stdin.write("\n")
    process.stdin.flush()


class Case(unittest.TestCase):
    def setUp(self):
        self.cluster = Cluster()
        self.addCleanup(self.cluster.close)

    def add_hosts(self, count, **options):
        return [self.cluster.add_host(**options) for _ in range(count)]

    def start_rank(self, host, rank, world, *steps, program=(RANK,), **variables):
        return host.start(*program, *steps, **{
            "RANK": rank, "WORLD_SIZE": world, "MASTER_ADDR": "node0", "MASTER_PORT": PORT,
            "UVCOLL_TOKEN": TOKEN, "UVCOLL_JOIN_TIMEOUT": HANG, "UVCOLL_OP_TIMEOUT": HANG,
            **variables})

    def start_job(self, hosts, *steps, each=1, **variables):
        world = each * len(hosts)
        return [self.start_rank(hosts[rank // each], rank, world, *steps, **variables)
                for rank in range(world)]

    def eventually(self, condition):
        deadline = time.monotonic() + HANG
        while not (value := condition()):
            self.assertLess(time.monotonic(), deadline, "it never happened")
            time.sleep(0.02)
        return value

    def await_ready(self, ranks):
        for rank in ranks:
            self.assertEqual(rank.stdout.readline(), "ready\n")

    def outputs(self, processes):
        """The lines that they print, given that all succeed."""
        results = [finish(process) for process in processes]
        self.assertEqual({status for status, _ in results}, {0}, results)
        return [line for _, output in results for line in output.splitlines()]

    def assert_sums(self, ranks):
        self.assertEqual(self.outputs(ranks), sums(len(ranks)))

    def assert_fail(self, ranks, pattern):
        for rank in ranks:
            status, output = finish(rank)
            self.assertRegex(output, pattern)
            self.assertEqual(status, 4, output)
