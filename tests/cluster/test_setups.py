"""Clusters as people set them up: their spellings, containers, ports, interfaces and firewalls."""

import os
import shutil
import signal
import sys
import time

from case import HEAD_START, HOST_TIMEOUT, PORT, RANK, TOKEN, Case, finish, release, sums

AGENT = {"TORCHELASTIC_RUN_ID": "none", "TORCHELASTIC_USE_AGENT_STORE": "True"}
RENDEZVOUS = f"tcp dport {PORT} accept", f"tcp sport {PORT} accept"


def named(name):
    """The words that run a rank on a host of another name, but in the same network."""
    return "unshare", "--uts", "sh", "-c", f'hostname {name} && exec "$0" "$@"', RANK


class Setup(Case):
    def occupy(self, host, port):
        """Another program listens there, and says nothing."""
        self.await_ready([host.start(sys.executable, "-c", f"""if True:
            import socket
            with socket.create_server(("", {port})): input("ready\\n")""")])


class TwoJobs(Setup):
    def assert_kept_apart(self, hosts, one, other, **variables):
        """Only the second job's ranks say "ready", and only they make a second call."""
        jobs = [(one, ["sum"], []), (other, ["ready", "barrier", "sum"], [])]
        for job, rank in ((0, 0), (1, 1), (1, 0), (0, 1)):
            identity, steps, ranks = jobs[job]
            ranks.append(self.start_rank(hosts[rank], rank, 2, *steps, **variables, **identity))
            time.sleep(HEAD_START / 2)
        self.assert_sums(jobs[0][2])
        self.await_ready(jobs[1][2])
        self.assert_sums(jobs[1][2][::-1])

    def test_on_one_host_and_port(self):
        hosts = 2 * self.add_hosts(1)
        for name, shared in (("SLURM_JOB_ID", {}), ("SLURM_STEP_ID", {"SLURM_JOB_ID": 5}),
                             ("SLURM_RESTART_COUNT", {"SLURM_JOB_ID": 5}),
                             ("TORCHELASTIC_RUN_ID", {}),
                             ("TORCHELASTIC_RESTART_COUNT", {"TORCHELASTIC_RUN_ID": "none"}),
                             ("UVCOLL_JOB_ID", {})):
            for token in (None, TOKEN):
                with self.subTest(name, token=token):
                    self.assert_kept_apart(hosts, {name: 1}, {name: 2}, MASTER_ADDR="localhost",
                                           UVCOLL_TOKEN=token, **shared)

    def test_beside_two_agents_whose_next_ports_overlap(self):
        hosts = self.add_hosts(2)
        self.occupy(hosts[0], PORT + 1)
        self.assert_kept_apart(hosts, {"MASTER_PORT": PORT}, {"MASTER_PORT": PORT + 1}, **AGENT)

    def test_a_rank_of_another_job_is_turned_away_and_told(self):
        first, second = self.add_hosts(2)
        server = self.start_rank(first, 0, 2, "sum", SLURM_JOB_ID=1)
        self.eventually(first.listeners)
        self.assert_fail(
            [self.start_rank(second, 1, 2, "sum", SLURM_JOB_ID=2, UVCOLL_JOIN_TIMEOUT="2s")],
            "this one has SLURM_JOB_ID=2; UVCOLL_JOB_ID .*another job, release or program answers")
        self.assert_sums([server, self.start_rank(second, 1, 2, "sum", SLURM_JOB_ID=1)])

    def test_one_job_whose_ranks_differ_in_their_ids(self):
        hosts = self.add_hosts(2)
        for why, first, second in [
            ("rank 1 was started by ssh", {"SLURM_JOB_ID": 1}, {}),
            ("a step for each host", *({"SLURM_JOB_ID": 1, "SLURM_STEP_NUM_TASKS": 1,
                                        "SLURM_STEP_ID": step} for step in (0, 1))),
            ("a job array", *({"SLURM_JOB_ID": n, "SLURM_JOB_NUM_NODES": 1} for n in (1, 2))),
            ("the user says so", *({"SLURM_JOB_ID": n, "UVCOLL_JOB_ID": "a"} for n in (1, 2))),
            ("one agent has restarted", *({**AGENT, "LOCAL_WORLD_SIZE": 1,
                                           "TORCHELASTIC_RESTART_COUNT": n} for n in (0, 1))),
        ]:
            with self.subTest(why):
                self.assert_sums([self.start_rank(hosts[0], 0, 2, "sum", **first),
                                  self.start_rank(hosts[1], 1, 2, "sum", **second)])


class Spellings(Setup):
    def test_of_the_master(self):
        hosts = self.add_hosts(2, families=(4, 6))
        v6 = hosts[0].address(6)
        for address, port in [(" node0\r\n", f"{PORT}\r"), ('"node0"', f"'{PORT}'"),
                              ("NODE0", PORT), ("node0:", PORT),
                              (f"node0:{PORT}", None), (f"tcp://node0:{PORT}/", None),
                              (f"[{v6}]:{PORT}", None), ("node0:1", PORT),
                              ("::ffff:10.77.0.1", PORT), ("node0", f"tcp://10.96.0.7:{PORT}")]:
            with self.subTest(address):
                self.assert_sums([self.start_rank(hosts[0], 0, 2, "sum"),
                                  self.start_rank(hosts[1], "1\r", "2 ", "sum", MASTER_ADDR=address,
                                                  MASTER_PORT=port, UVCOLL_TOKEN=TOKEN + "\n")])

    def test_of_this_host(self):
        hosts = self.add_hosts(1)
        for address in ("0.0.0.0", "::", "[::1]", "127.1"):
            self.assert_sums(self.start_job(hosts, "sum", each=2, MASTER_ADDR=address,
                                            UVCOLL_TOKEN=None))

    def test_several_hosts_are_no_master(self):
        hosts = self.add_hosts(1)
        for address in ("node[0-1]", "node0,node1", "node0\nnode1", "$(hostname)"):
            self.assert_fail([self.start_rank(hosts[0], 1, 2, "sum", MASTER_ADDR=address)],
                             "UsageError: .*not the name or address of one host.*scontrol")

    def test_a_kubernetes_service_named_uvcoll(self):
        self.assert_sums(self.start_job(self.add_hosts(2), "sum", UVCOLL_PORT="tcp://10.96.0.7:80"))

    def test_only_rank_0_is_told_localhost(self):
        hosts = self.add_hosts(2)
        for address, shown in (("localhost", {"LOCAL_WORLD_SIZE": 1}), ("0.0.0.0", {}),
                               ("127.0.0.1", {"UVCOLL_IFACE": "eth0"})):
            self.assert_sums([self.start_rank(hosts[0], 0, 2, "sum", MASTER_ADDR=address, **shown),
                              self.start_rank(hosts[1], 1, 2, "sum", **shown)])

    def test_a_job_on_localhost_needs_no_free_port(self):
        hosts = self.add_hosts(1)
        self.occupy(hosts[0], PORT)
        self.assert_sums(self.start_job(hosts, "sum", each=2, MASTER_ADDR="localhost",
                                        LOCAL_WORLD_SIZE=1))


class Containers(Setup):
    def test_that_share_a_network_but_not_a_name(self):
        host = self.cluster.add_host()
        ranks = [self.start_rank(host, rank, 3, "ready", "await_input", "sum",
                                 program=named(f"box{rank}"), MASTER_ADDR="127.0.0.1")
                 for rank in range(3)]
        self.await_ready(ranks)
        self.assertEqual(host.listeners(), [])  # They are one host, and share its memory.
        for rank in ranks:
            release(rank)
        self.assert_sums(ranks)

    def test_nor_a_user(self):
        if os.geteuid() != 0:
            self.skipTest("only root can be two users")
        host = self.cluster.add_host(networks=0)
        self.cluster.directory.chmod(0o755)
        program = shutil.copy(RANK, self.cluster.directory)
        self.assert_sums([self.start_rank(host, rank, 2, "sum", MASTER_ADDR="127.0.0.1",
                                          program=("setpriv", "--reuid", 1000 + rank, program))
                          for rank in range(2)])

    def test_with_no_token_their_names_keep_them_apart(self):
        host = self.cluster.add_host()
        self.assert_fail([self.start_rank(host, rank, 2, "sum", program=named(f"box{rank}"),
                                          MASTER_ADDR="localhost", UVCOLL_TOKEN=None,
                                          UVCOLL_JOIN_TIMEOUT="500ms") for rank in range(2)],
                         "TimeoutError: .*export UVCOLL_TOKEN")

    def test_behind_nat_with_published_ports(self):
        hosts = self.add_hosts(3)
        boxes = [self.cluster.add_container(host) for host in hosts]
        masters = ["localhost", hosts[0].address(), hosts[0].address()]
        self.assert_sums([self.start_rank(boxes[rank // 2], rank, 6, "sum", LOCAL_WORLD_SIZE=2,
                                          MASTER_ADDR=masters[rank // 2]) for rank in range(6)])


class Ports(Setup):
    RANGE = "50000-50001"

    def test_a_worker_that_connects_to_itself(self):
        host = self.cluster.add_host()
        host.set_kernel("ipv4/ip_local_port_range", f"{PORT} {PORT + 1}")
        worker = self.start_rank(host, 1, 2, "sum")
        time.sleep(HEAD_START)
        self.assert_sums([self.start_rank(host, 0, 2, "sum"), worker])

    def test_the_port_after_the_agents_is_taken(self):
        hosts = self.add_hosts(2)
        self.occupy(hosts[0], PORT + 1)
        self.assert_sums(self.start_job(hosts, "sum", **AGENT))

    def test_the_masters_port_is_taken(self):
        host = self.cluster.add_host()
        self.occupy(host, PORT)
        self.assert_fail([self.start_rank(host, 0, 2, "sum")],
                         f"could not listen on TCP port {PORT}: .*choose another with UVCOLL_PORT")

    def add_firewalled_hosts(self, verdict, ports=PORT):
        hosts = self.add_hosts(2)
        for host in hosts:
            host.filter(f"iifname eth0 tcp flags == syn tcp dport != {{ {ports} }} {verdict}")
        return hosts

    def test_a_firewall_that_admits_only_the_masters_port(self):
        jobs = []
        for verdict in ("drop", "reject with tcp reset", "reject with icmpx admin-prohibited"):
            hosts = self.add_firewalled_hosts(verdict)
            jobs += self.start_job(hosts, "ready", each=2, MASTER_ADDR=hosts[0].name,
                                   UVCOLL_HOST_TIMEOUT=HOST_TIMEOUT)
        self.assert_fail(jobs, r"^PeerError: init: rank \d on host node\d cannot reach rank \d on "
                               r"host node\d \(10.77.0.\d port \d+: .*UVCOLL_PORT_RANGE=")

    def test_a_firewall_that_admits_the_range_too(self):
        hosts = self.add_firewalled_hosts("drop", f"{PORT}, {self.RANGE}")
        for host in hosts:  # Outgoing connections have no other ports either.
            host.set_kernel("ipv4/ip_local_port_range", "50000 50063")
        for transport in ("automatic", "tcp"):
            ranks = self.start_job(hosts, "barrier", "ready", "await_input", "sum", each=2,
                                   UVCOLL_PORT_RANGE=self.RANGE, UVCOLL_TRANSPORT=transport)
            self.await_ready(ranks)
            self.assertEqual(sorted(port for _, port in hosts[0].listeners()), [50000, 50001])
            for rank in ranks:
                release(rank)
            self.assert_sums(ranks)

    def test_one_host_keeps_to_the_range(self):
        hosts = self.add_hosts(1)
        ranks = self.start_job(hosts, "barrier", "ready", "await_input", each=2,
                               UVCOLL_PORT_RANGE=self.RANGE, UVCOLL_TRANSPORT="tcp")
        self.await_ready(ranks)
        self.assertEqual(sorted(hosts[0].listeners()), [("127.0.0.1", 50000), ("127.0.0.1", 50001)])

    def test_a_range_that_is_too_small(self):
        hosts = self.add_hosts(2)
        for some in (hosts, hosts[:1]):
            self.assert_fail(self.start_job(some, "sum", each=3, UVCOLL_PORT_RANGE=self.RANGE,
                                            UVCOLL_TRANSPORT="tcp"),
                             "UsageError: .*50000-50001 .*too small: it has 2, .* need 3 ports")

    def test_a_range_that_is_taken(self):
        hosts = self.add_hosts(2)
        self.occupy(hosts[1], 50000)
        self.assert_sums(self.start_job(hosts, "sum", UVCOLL_PORT_RANGE=self.RANGE))
        self.assert_fail(self.start_job(hosts, "sum", each=2, UVCOLL_PORT_RANGE=self.RANGE),
                         "50000-50001 .*has no free port left.* here 2")


class Interfaces(Setup):
    def test_routed_addresses_on_lo(self):
        hosts = self.add_hosts(2)
        for host, other in (hosts, hosts[::-1]):
            host.ip(f"address add 10.9.0.{host.number + 1}/32 dev lo",
                    f"route add 10.9.0.{other.number + 1} via {other.address()}")
            host.filter(*RENDEZVOUS, f"ip saddr {other.address()} meta l4proto tcp drop")
        self.assert_sums(self.start_job(hosts, "sum", each=2, UVCOLL_IFACE="lo"))

    def test_every_way_to_name_one(self):
        hosts = self.add_hosts(2, networks=2)
        for host in hosts:
            host.ip(f"address add 10.78.0.{host.number + 1}/24 dev eth1 label eth1:a")
            host.filter(*RENDEZVOUS, "iifname eth0 meta l4proto tcp reject")
        for wanted in ("eth1", "eth1:a", "ib0,eth1", "=eth1", "^eth0,lo", "^=eth0", "10.77.1.0/24",
                       "eth", " eth1 "):
            with self.subTest(wanted):
                self.assert_sums(self.start_job(hosts, "sum", UVCOLL_IFACE=wanted))
        for wanted in ("=eth", "10.79.0.0/16", "^eth,lo", "10.77.1.0/33"):
            self.assert_fail(self.start_job(hosts, "sum", UVCOLL_IFACE=wanted), "UVCOLL_IFACE: ")

    def test_one_that_does_not_lead_to_the_others(self):
        hosts = self.add_hosts(2)
        self.assert_fail(self.start_job(hosts, "ready", UVCOLL_IFACE="lo"),
                         "^PeerError: init: .*cannot reach .*127.0.0.1 port .*only loopback"
                         ".*UVCOLL_IFACE")

    def test_only_link_local_addresses(self):
        hosts = self.add_hosts(2, families=())
        for host in hosts:
            host.ip(f"address add fe80::{host.number + 1}/64 dev eth0 nodad")
        self.assert_sums(self.start_job(hosts, "sum", each=2, MASTER_ADDR="fe80::1%eth0"))


class Waiting(Setup):
    def test_every_wait_explains_itself_once(self):
        first, second, third, fourth = self.add_hosts(4)
        third.filter("meta l4proto tcp drop")
        fourth.filter(f"tcp flags == syn tcp dport != {PORT} drop")

        def start(host, rank, port, world=2, **variables):
            return self.start_rank(host, rank, world, "sum", **{
                "MASTER_PORT": port, "UVCOLL_JOIN_TIMEOUT": "9s", **variables})

        # Side by side, to share the wait.
        waits = [
            (start(first, 0, 1000, 4), "rank 2, rank 3 of 4 to come"),
            (start(second, 1, 1000, 4), "rank 2, rank 3 of 4, according to rank 0"),
            (start(second, 1, 1001), "rank 0 .*tried 10.77.0.1 port 1001: Connection refused"),
            (start(second, 1, 1002, MASTER_ADDR="node2"), "rank 0 .*77.0.3 port 1002: no answer"),
            (start(second, 1, 1003, MASTER_ADDR="nowhere.invalid"),
             'rank 0 .*tried to resolve the name "nowhere.invalid": .'),
            (start(first, 0, 1004, MASTER_ADDR="localhost"),
             "rank 1 .*does not listen on the network.*LOCAL_WORLD_SIZE or UVCOLL_IFACE"),
            (start(second, 1, 1004, MASTER_ADDR="localhost"), "rank 0 .*give this rank that host"),
            (start(second, 0, 1007, MASTER_ADDR=first.address()),
             "rank 1 .*no address of this host"),
            (start(first, 0, 1005), "rank 1 .*turned away a caller with another secret"),
            (start(first, 0, 1006, UVCOLL_JOIN_TIMEOUT=18),
             r"a connection to rank 1 on host node3 \(10.77.0.4 port .*UVCOLL_PORT_RANGE"),
            (start(fourth, 1, 1006, UVCOLL_JOIN_TIMEOUT=18), "rank 0 on host node0 to connect"),
            (first.start(RANK, "connect_slowly"), "the application's exchange to return"),
        ]
        start(second, 1, 1005, UVCOLL_TOKEN="another")
        for rank, explanation in waits:
            self.assertRegex(rank.stdout.readline(),
                             rf"still joining after 6 s: rank \d is waiting for {explanation}")
        release(waits[-1][0])
        for rank, _ in waits:
            self.assertNotIn("still joining", finish(rank)[1])

    def test_an_exchange_that_always_returns_late_on_one_rank(self):
        self.assert_sums([host.start(RANK, "connect_by_files", "sum", OWN_RANK=host.number,
                                     OWN_ADDRESS=self.cluster.directory, UVCOLL_JOIN_TIMEOUT=1)
                          for host in self.add_hosts(2)])

    def test_time_stopped_is_not_counted(self):
        hosts = self.add_hosts(2)
        ranks = [self.start_rank(hosts[rank], rank, 3, "sum", UVCOLL_JOIN_TIMEOUT="4s")
                 for rank in range(2)]
        self.eventually(lambda: "ESTAB" in hosts[0].run("ss", "--tcp"))
        for number, pause in ((signal.SIGSTOP, 6.5), (signal.SIGCONT, HEAD_START)):
            for rank in ranks:
                rank.send_signal(number)
            time.sleep(pause)
        self.assertEqual(self.outputs([*ranks, self.start_rank(hosts[1], 2, 3, "sum")]), sums(3))
