"""How ranks find each other through RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT."""

import sys
import time
from pathlib import Path

from case import HEAD_START, HOST_TIMEOUT, PORT, TOKEN, Case, release, sums

STRAY_CLIENT = sys.executable, Path(__file__).resolve().with_name("stray_client.py")


class Variables(Case):
    def test_any_start_order(self):
        first, second = self.add_hosts(2)
        for order in ([0, 1, 2], [2, 1, 0], [1, 0, 2]):
            ranks = {}
            for rank in order:
                ranks[rank] = self.start_rank(second if rank == 2 else first, rank, 3, "sum")
                time.sleep(HEAD_START)
            self.assert_sums([ranks[rank] for rank in range(3)])

    def test_one_host_needs_no_token(self):
        hosts = self.add_hosts(1)
        for address in ("localhost", "127.0.0.1", "::1", "node0", hosts[0].address()):
            self.assert_sums(self.start_job(hosts, "sum", each=3, MASTER_ADDR=address,
                                            UVCOLL_TOKEN=None))

    def test_two_jobs_side_by_side(self):
        hosts = self.add_hosts(2)
        jobs = [self.start_job(hosts, "sum", each=each, UVCOLL_PORT=PORT + each) for each in (1, 2)]
        for job in jobs:
            self.assert_sums(job)

    def test_the_port_of_torchruns_agent_is_left_alone(self):
        hosts = self.add_hosts(2)
        agent = {"TORCHELASTIC_RUN_ID": "none", "TORCHELASTIC_USE_AGENT_STORE": "True"}
        first = self.start_rank(hosts[0], 0, 2, "sum", **agent)
        self.assertEqual(self.eventually(hosts[0].listeners), [("*", PORT + 1)])
        self.assert_sums([first, self.start_rank(hosts[1], 1, 2, "sum", **agent)])

    def test_plain_srun_with_an_address(self):
        self.assert_sums([self.start_rank(host, None, None, "sum", SLURM_PROCID=host.number,
                                          SLURM_STEP_NUM_TASKS=2) for host in self.add_hosts(2)])


class Again(Case):
    def test_init_after_close(self):
        steps = ["init", "sum", "close"] * 10
        ranks = self.start_job(self.add_hosts(2), "odd_locale", *steps, each=2)
        self.assertEqual(sorted(self.outputs(ranks)), sorted(sums(4) * 10))

    def test_init_after_a_timeout(self):
        hosts = self.add_hosts(2)
        for early, late in ((0, 1), (1, 0)):
            ranks = {early: self.start_rank(hosts[early], early, 2, "hasty_init", "init", "sum")}
            self.assertRegex(ranks[early].stdout.readline(), "^TimeoutError: init: ")
            ranks[late] = self.start_rank(hosts[late], late, 2, "sum")
            self.assert_sums([ranks[0], ranks[1]])

    def test_init_while_the_job_is_open(self):
        for step in ("0:try_init", "0:init_in_child"):
            refusal, *rest = self.outputs(self.start_job(self.add_hosts(1), step, "sum", each=2,
                                                         MASTER_ADDR="localhost"))
            self.assertRegex(refusal, "^UsageError: init: .*already joined")
            self.assertEqual(rest, sums(2))

    def test_a_child_that_was_forked_first_is_a_rank_of_its_own(self):
        parent = self.start_rank(self.cluster.add_host(), 0, 2, "fork_rank_1", "init", "sum")
        self.assertEqual(sorted(self.outputs([parent])), sums(2))


class Connect(Case):
    def connect(self, hosts, *steps, **variables):
        """The launcher's variables are all wrong, to show that none is read."""
        return [self.start_rank(host, 5, 3, *steps, LOCAL_WORLD_SIZE=len(hosts), UVCOLL_PORT=1,
                                OWN_RANK=rank, OWN_WORLD=len(hosts), **variables)
                for rank, host in enumerate(hosts)]

    def test_every_form_of_address(self):
        hosts = self.add_hosts(2, families=(4, 6))
        for host in ("node0", hosts[0].address(), f" [{hosts[0].address(6)}]"):
            self.assert_sums(self.connect(hosts * 2, "connect", "close", "connect", "sum",
                                          OWN_ADDRESS=f"{host}:{PORT}\r\n", OWN_TOKEN="own"))

    def test_interface_carries_the_payload(self):
        hosts = self.add_hosts(2, networks=2)
        self.outputs(self.connect(hosts, "connect", "flood", OWN_ADDRESS=f"node0:{PORT}",
                                  OWN_TOKEN="own", OWN_IFACE="eth1", UVCOLL_IFACE="eth0"))
        self.assertLess(hosts[1].bytes_received("eth0"), 1 << 20)

    def test_no_token(self):
        self.assert_fail(self.connect(self.add_hosts(2), "connect", OWN_ADDRESS=f"node0:{PORT}",
                                      UVCOLL_JOIN_TIMEOUT="300ms"),
                         "Error: connect: .*give it to every rank as Rendezvous::token")


class Refusals(Case):
    def setUp(self):
        super().setUp()
        self.first, self.second = self.add_hosts(2)

    def test_missing_ranks_are_named(self):
        client = self.start_rank(self.second, 2, 4, "sum")
        server = self.start_rank(self.first, 0, 4, "sum", UVCOLL_JOIN_TIMEOUT="3s")
        self.assert_fail([server, client],
                         "TimeoutError: init: rank 1, rank 3 of 4 did not come within 3 s")

    def test_missing_rank_0(self):
        self.assert_fail([self.start_rank(self.second, 1, 2, "sum", UVCOLL_JOIN_TIMEOUT="300ms")],
                         f"TimeoutError: .*could not reach rank 0 .*at node0, port {PORT}")

    def test_duplicate_rank(self):
        ranks = [self.start_rank(self.second, 1, 3, "sum") for _ in range(2)]
        self.assert_fail([self.start_rank(self.first, 0, 3, "sum"), *ranks],
                         "MismatchError: .*two processes are both rank 1")

    def test_duplicate_rank_0(self):
        self.start_rank(self.first, 0, 2, "sum")
        self.eventually(self.first.listeners)
        self.assert_fail([self.start_rank(self.first, 0, 2, "sum")],
                         "MismatchError: init: duplicate rank: .*already rank 0")

    def test_differing_world_size(self):
        self.assert_fail([self.start_rank(self.first, 0, 2, "sum"),
                          self.start_rank(self.second, 1, 3, "sum")],
                         "MismatchError: .*rank 1 has a world size of 3, but rank 0 has 2")

    def test_differing_protocol_version(self):
        server = self.start_rank(self.first, 0, 2, "sum")
        self.eventually(self.first.listeners)
        newer = self.first.start(*STRAY_CLIENT, "other_release", PORT, TOKEN, 999, 1, 2)
        self.assert_fail([server], "MismatchError: .*rank 1 speaks protocol version 999")
        self.assertIn("rank 1 speaks protocol version 999", self.outputs([newer])[0])

    def test_wrong_token_fails_only_its_holder(self):
        server = self.start_rank(self.first, 0, 2, "sum")
        for host in (self.first, self.second):
            self.assert_fail([self.start_rank(host, 1, 2, "sum", UVCOLL_TOKEN="another")],
                             "different secrets; give every rank the same UVCOLL_TOKEN")
        self.assert_sums([server, self.start_rank(self.second, 1, 2, "sum")])

    def test_no_token(self):
        hosts = [self.first, self.second]
        for token in (None, ""):
            for variables in ({"LOCAL_WORLD_SIZE": 1}, {"UVCOLL_JOIN_TIMEOUT": "500ms"}):
                self.assert_fail(self.start_job(hosts, "sum", UVCOLL_TOKEN=token, **variables),
                                 "export UVCOLL_TOKEN=")


class Addresses(Case):
    def test_interface_carries_the_payload(self):
        hosts = self.add_hosts(2, networks=2)
        self.outputs(self.start_job(hosts, "flood", UVCOLL_IFACE="eth1"))
        self.assertGreater(hosts[1].bytes_received("eth1"), 48 << 20)
        self.assertLess(hosts[1].bytes_received("eth0"), 1 << 20)

    def test_unknown_interface(self):
        self.assert_fail(self.start_job(self.add_hosts(2), "sum", UVCOLL_IFACE="ib0"),
                         'UsageError: UVCOLL_IFACE: "ib0" is not one of .*: eth0, lo')

    def test_only_ipv6(self):
        hosts = self.add_hosts(3, families=[6])
        for address in (hosts[0].address(6), f"[{hosts[0].address(6)}]"):
            self.assert_sums(self.start_job(hosts, "sum", each=2, MASTER_ADDR=address))

    def test_some_hosts_have_only_ipv6(self):
        hosts = [self.cluster.add_host(families) for families in ([4, 6], [6], [4, 6], [6])]
        for host in hosts:
            host.know((hosts[0].address(family), "node0") for family in (4, 6))
        # With no limit, nothing can be rescued by giving up on an address.
        ranks = [self.start_rank(host, host.number, 4, "sum", UVCOLL_HOST_TIMEOUT=0,
                                 UVCOLL_JOIN_TIMEOUT=20) for host in hosts[1:]]
        time.sleep(HEAD_START)
        self.assert_sums([self.start_rank(hosts[0], 0, 4, "sum", UVCOLL_JOIN_TIMEOUT=20), *ranks])

    def test_own_name_resolves_to_loopback(self):
        hosts = self.add_hosts(3)
        for host in hosts:
            host.know(("127.0.1.1" if other is host else other.address(), other.name)
                      for other in hosts)
        self.assert_sums(self.start_job(hosts, "sum", each=2))

    def test_name_resolves_only_later(self):
        first, second = self.add_hosts(2)
        second.know([])
        ranks = self.start_job([first, second], "sum")
        time.sleep(HEAD_START)
        second.know([(first.address(), "node0")])
        self.assert_sums(ranks)

    def test_rank_0s_host_has_many_useless_addresses(self):
        hosts = self.add_hosts(2)
        hosts[0].ip(*(f"address add 192.0.2.{last}/32 dev lo" for last in range(1, 20)))
        self.assert_sums(self.start_job(hosts, "sum", each=2, UVCOLL_HOST_TIMEOUT=HOST_TIMEOUT))

    def test_every_host_has_the_same_container_bridge(self):
        hosts = self.add_hosts(3)
        for host in hosts:
            host.add_dead_end("172.17.0.1")
        self.assert_sums(self.start_job(hosts, "sum", each=2))


class Listeners(Case):
    def test_one_host_listens_only_on_loopback(self):
        host = self.cluster.add_host()
        for transport, expected in (("automatic", set()), ("tcp", {"127.0.0.1"})):
            for address in ("localhost", "node0"):
                ranks = self.start_job([host], "barrier", "ready", "await_input", "sum", each=2,
                                       UVCOLL_TRANSPORT=transport, MASTER_ADDR=address)
                self.await_ready(ranks)
                self.assertEqual({address for address, _ in host.listeners()}, expected)
                for rank in ranks:
                    release(rank)
                self.assert_sums(ranks)

    def test_nor_while_it_waits_for_its_ranks(self):
        host = self.cluster.add_host()
        for variables in ({"MASTER_ADDR": "localhost"}, {"LOCAL_WORLD_SIZE": 2},
                          {"UVCOLL_TOKEN": None}):
            first = self.start_rank(host, 0, 2, "sum", **variables)
            self.eventually(lambda: "@uvcoll" in host.run("ss", "--listening", "--unix"))
            self.assertEqual(host.listeners(), [])
            self.assert_sums([first, self.start_rank(host, 1, 2, "sum", **variables)])

    def test_stray_clients_at_the_rendezvous(self):
        first, second = self.add_hosts(2)
        server = self.start_rank(first, 0, 2, "sum")
        self.eventually(first.listeners)
        stray = first.start(*STRAY_CLIENT, "stray", PORT)
        self.await_ready([stray])
        self.assert_sums([server, self.start_rank(second, 1, 2, "sum")])
        self.assertEqual(self.outputs([stray]), ["dropped"])

    def test_stray_clients_of_a_running_job(self):
        hosts = self.add_hosts(2)
        ranks = self.start_job(hosts, "barrier", "ready", "0:await_input", "sum", each=2,
                               UVCOLL_TRANSPORT="tcp")
        self.await_ready(ranks)
        strays = [host.start(*STRAY_CLIENT, "stray", *(port for _, port in host.listeners()))
                  for host in hosts]
        self.assertGreaterEqual(min(len(host.listeners()) for host in hosts), 2)
        self.assertEqual(self.outputs(strays), ["ready", "dropped"] * 2)
        release(ranks[0])
        self.assert_sums(ranks)
