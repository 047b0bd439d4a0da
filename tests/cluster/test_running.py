"""Jobs on four hosts of two ranks: their results, and what becomes of them when things go wrong."""

import json
import signal
import tempfile
import time
from pathlib import Path

from case import HOST_TIMEOUT, Case, release, sums

# Longer, too, than a client has for its handshake.
LONG_PAUSE = 3 * HOST_TIMEOUT


def lost(*hosts):
    """The error for the loss of any one of these."""
    names = "|".join(rf"{host.name} \(\S+\), with rank {2 * host.number}, "
                     f"rank {2 * host.number + 1}" for host in hosts)
    return f"PeerError: host ({names}), has vanished or is cut off"


class FourHosts(Case):
    families = [4]

    def setUp(self):
        super().setUp()
        self.hosts = self.add_hosts(4, families=self.families)

    def start(self, *steps, **variables):
        return self.start_job(self.hosts, *steps, each=2,
                              **{"UVCOLL_HOST_TIMEOUT": HOST_TIMEOUT, **variables})

    def start_until_ready(self, *steps, **variables):
        ranks = self.start(*steps, **variables)
        self.await_ready(ranks)
        return ranks

    def assert_fail_in_time(self, ranks, pattern):
        began = time.monotonic()
        self.assert_fail(ranks, pattern)
        self.assertLess(time.monotonic() - began, HOST_TIMEOUT)


class Results(FourHosts):
    def assert_same_bits(self, layout, order="ring", **variables):
        world = len(layout)
        expected = self.outputs(self.start_job(self.hosts[:1], "everything", each=world,
                                               UVCOLL_ORDER=order))
        self.assertEqual(len(expected), world * 8 * (12 + world))
        spread = self.start_job(layout, "everything", UVCOLL_ORDER=order, **variables)
        self.assertEqual(self.outputs(spread), expected)

    def test_four_hosts_of_two(self):
        self.assert_same_bits([host for host in self.hosts for _ in range(2)])

    def test_hosts_of_three_and_four(self):
        self.assert_same_bits(3 * self.hosts[:1] + 4 * self.hosts[1:2])

    def test_pairwise_order_on_hosts_that_cut_through_its_pairs(self):
        self.assert_same_bits(3 * self.hosts[:1] + 2 * self.hosts[1:2] + 2 * self.hosts[2:3],
                              order="pairwise")

    def test_two_hosts_of_one(self):
        self.assert_same_bits(self.hosts[:2])

    def test_uneven_hosts_with_no_progress_thread(self):
        self.assert_same_bits([self.hosts[number] for number in (0, 1, 0, 2, 0)],
                              UVCOLL_PROGRESS="caller")


class Diagnosis(FourHosts):
    def test_mismatch(self):
        self.assert_fail(self.start("barrier", "5:sum_floats", "sum"),
                         "(?s)^MismatchError: (?=.*rank 5)(?=.*float32)(?=.*int32)")

    def test_timeout_names_the_late_rank(self):
        ranks = self.start("barrier", "5:await_input", "sum", UVCOLL_OP_TIMEOUT="3s")
        self.assert_fail(ranks[:5] + ranks[6:], "TimeoutError: .*not arrived: rank 5\n")
        release(ranks[5])
        self.assert_fail([ranks[5]], "TimeoutError: .*not arrived: rank 5\n")

    def test_killed_rank_is_named_everywhere(self):
        for victim in (0, 1, 7):
            ranks = self.start_until_ready("repeat")
            ranks.pop(victim).kill()
            self.assert_fail(ranks, f"PeerError: rank {victim} died")

    def test_rank_killed_as_soon_as_it_has_joined(self):
        for victim in (0, 1, 7):
            ranks = self.start(f"{victim}:kill", "sum")
            del ranks[victim]
            self.assert_fail(ranks, f"PeerError: rank {victim} (died|left)")

    def test_ranks_that_never_spoke_to_the_killed_one_hear_of_it(self):
        ranks = self.start_until_ready("ready", "5:await_input", "recv")
        ranks.pop(5).kill()
        self.assert_fail(ranks, "PeerError: rank 5 (died|left)")


class Traces(FourHosts):
    def ranks_by_file(self, **variables):
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "trace.json")
            self.outputs(self.start(*["barrier"] * 20, UVCOLL_TRACE=path, **variables))
            return {file.name: sorted(event["args"]["name"]
                                      for event in json.loads(file.read_text())["traceEvents"]
                                      if event.get("name") == "process_name")
                    for file in path.parent.iterdir()}

    def test_hosts_share_one_file(self):
        self.assertEqual(self.ranks_by_file(), {"trace.json": [f"rank {r}" for r in range(8)]})

    def test_without_locks_each_host_has_its_own(self):
        self.assertEqual(self.ranks_by_file(NO_FLOCK=1), {
            "trace.json": ["rank 0", "rank 1"],
            **{f"trace.json.rank{r}.json": [f"rank {r}", f"rank {r + 1}"] for r in (2, 4, 6)}})


class CutLinks(FourHosts):
    families = [4, 6]

    def cut(self, one, other, verdict="drop"):
        for family in self.families:
            self.cluster.cut(one, other, verdict, family)

    def test_one_host_from_all(self):
        ranks = self.start_until_ready("repeat")
        self.cluster.isolate(self.hosts[2])
        began = time.monotonic()
        self.assert_fail(ranks[:4] + ranks[6:], lost(self.hosts[2]))
        self.assert_fail(ranks[4:6], lost(*self.hosts[:2], self.hosts[3]))
        self.assertLess(time.monotonic() - began, HOST_TIMEOUT)

    def test_between_two_hosts(self):
        ranks = self.start_until_ready("repeat")
        self.cut(*self.hosts[1:3])
        self.assert_fail_in_time(ranks, lost(*self.hosts[1:3]))

    def test_by_a_firewall_that_rejects(self):
        for pair, family, verdict in ((self.hosts[:2], 4, "reject"),
                                      (self.hosts[2:], 6, "reject with icmpx admin-prohibited")):
            ranks = self.start_job(pair, "repeat", MASTER_ADDR=pair[0].address(family),
                                   UVCOLL_HOST_TIMEOUT=HOST_TIMEOUT)
            self.await_ready(ranks)
            self.cut(*pair, verdict)
            self.assert_fail_in_time(ranks, "PeerError: host .* has vanished or is cut off")

    def test_before_two_hosts_have_spoken(self):
        for host in self.hosts:
            host.add_dead_end("172.17.0.1")  # Calling that is refused, but not by the other host.
        ranks = self.start_until_ready("ready", "await_input", "sum")
        self.cut(*self.hosts[1:3])
        for rank in ranks:
            release(rank)
        self.assert_fail_in_time(ranks, lost(*self.hosts[1:3]))

    def test_a_short_outage_fails_nothing(self):
        # It takes one of the kernel's probes from each connection, and two from some.
        ranks = self.start_until_ready("barrier", "ready", "await_input", "sum")
        self.hosts[1].drop_tcp_for("1s200ms")
        time.sleep(HOST_TIMEOUT + 1)
        for rank in ranks:
            release(rank)
        self.assert_sums(ranks)


class SlowLinks(Case):
    """Only packets that are too large to be notices are lost."""

    def start_losing(self, *steps, **variables):
        self.hosts = self.add_hosts(2)
        ranks = self.start_job(self.hosts, "large_sum", "barrier", "ready", "await_input", *steps,
                               **variables)
        for rank in ranks:
            self.assertIn("ready\n", rank.stdout)  # Past any warning about a rank that began late.
        for host in self.hosts:
            host.filter("meta length > 1000 drop")
        for rank in ranks:
            release(rank)
        return ranks

    def stop_losing(self):
        for host in self.hosts:
            host.unfilter()

    def test_data_that_is_on_its_way_is_no_cycle(self):
        ranks = self.start_losing("large_sum", UVCOLL_STALL_WARNING="300ms")
        time.sleep(2.5)
        self.stop_losing()
        output = "\n".join(self.outputs(ranks))
        self.assertIn("data is on its way for rank 0, rank 1", output)
        self.assertNotIn("cycle", output)

    def test_a_goodbye_does_not_overtake_it(self):
        ranks = self.start_losing("broadcast", "exit")
        time.sleep(3)
        self.stop_losing()
        self.assertEqual(self.outputs(ranks), [])


class LostHosts(FourHosts):
    def lose(self, number, ranks):
        self.cluster.power_off(self.hosts[number])
        del ranks[2 * number:2 * number + 2]
        self.assert_fail_in_time(ranks, lost(self.hosts[number]))

    def test_in_the_middle_of_calls(self):
        self.lose(2, self.start_until_ready("repeat"))

    def test_the_host_of_rank_0(self):
        self.lose(0, self.start_until_ready("repeat"))

    def test_while_the_others_wait_for_it(self):
        self.lose(3, self.start_until_ready("barrier", "ready", "7:await_input", "sum"))

    def test_with_no_progress_thread(self):
        self.lose(1, self.start_until_ready("repeat", UVCOLL_PROGRESS="caller"))


class StoppedRanks(FourHosts):
    def test_with_full_socket_buffers(self):
        ranks = self.start_job(self.hosts[:2], "barrier", "ready", "await_input", "flood",
                               UVCOLL_HOST_TIMEOUT=HOST_TIMEOUT)
        self.await_ready(ranks)
        ranks[1].send_signal(signal.SIGSTOP)
        for rank in ranks:
            release(rank)
        # The kernel probes a connection whose window is shut.
        self.eventually(lambda: "persist" in self.hosts[0].run("ss", "--tcp", "--options"))
        time.sleep(LONG_PAUSE)
        ranks[1].send_signal(signal.SIGCONT)
        self.assertEqual(self.outputs(ranks),
                         [f"rank {rank} of 2: flooded with 7" for rank in range(2)])

    def test_before_its_first_call(self):
        ranks = self.start_until_ready("ready", "await_input", "sum")
        ranks[3].send_signal(signal.SIGSTOP)
        for rank in ranks:
            release(rank)
        time.sleep(LONG_PAUSE)
        ranks[3].send_signal(signal.SIGCONT)
        self.assert_sums(ranks)


class BusyRanks(FourHosts):
    def test_with_and_without_a_progress_thread(self):
        # Side by side, to share the pause.
        cases = [("thread", ["barrier"]), ("caller", ["barrier"]), ("caller", [])]
        jobs = [self.start_until_ready(*first, "ready", "3:await_input", "sum",
                                       UVCOLL_PROGRESS=progress)
                for progress, first in cases]
        time.sleep(LONG_PAUSE)
        for ranks in jobs:
            release(ranks[3])
            self.assertEqual(self.outputs(ranks), sums(8))
