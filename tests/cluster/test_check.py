"""`uvcoll check`, on clusters that are well and on some that are not."""

import json
import os

from case import HOST_TIMEOUT, Case, finish
from hosts import require

CHECK = os.environ["UVCOLL"], "check"


class Check(Case):
    def check(self, hosts, *flags, each=1, **variables):
        """Rank 0's output, and the status that all must have."""
        results = [finish(rank) for rank in self.start_job(hosts, *flags, each=each, program=CHECK,
                                                           **variables)]
        self.assertEqual(len({status for status, _ in results}), 1, results)
        self.assertEqual([output for _, output in results if "died" in output], [])
        return results[0]

    def report(self, hosts, **variables):
        status, output = self.check(hosts, "--json", **variables)
        report = json.loads(output[output.index("{\n"):])
        self.assertEqual(report["status"], status)
        for problem in report["problems"]:
            self.assertTrue(problem["advice"], problem)
        return report

    def links_in(self, report, state):
        return [(link["from"], link["to"]) for link in report["links"] if link["state"] == state]

    def limit(self, hosts, megabits):
        """What they send. It keeps this machine's own noise out of the figures, too."""
        require("tc")
        for host in hosts:
            host.run(*f"tc qdisc replace dev eth0 root tbf rate {megabits}mbit burst 16k latency "
                      "50ms".split())


class Well(Check):
    def test_no_launcher(self):
        status, output = finish(self.cluster.add_host().start(*CHECK))
        self.assertEqual(status, 0)
        self.assertRegex(output, r"(?s)^launcher: none.*\nnode0 +0 .* 10.77.0.1 +eth0 +1500\n"
                                 r".*The job will work.\n$")

    def test_another_launcher_is_listed_once(self):
        _, output = finish(self.cluster.add_host().start(CHECK[0], "run", "-n", 1, *CHECK,
                                                         PMI_FD=99, PMI_RANK=1, PMI_SIZE=2))
        self.assertRegex(output, "also set: a launcher with PMI")
        self.assertEqual(output.count("also set:"), 1, output)

    def test_under_launchers(self):
        require("mpiexec.mpich", "mpirun.openmpi")
        host = self.cluster.add_host()
        for words, name in (([CHECK[0], "run"], "uvcoll run"), (["mpiexec.mpich"], "with PMI,"),
                            (["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe"], "Open")):
            output = self.outputs([host.start(*words, "-n", 2, *CHECK, "--json",
                                              ASAN_OPTIONS="detect_leaks=0",  # libpmix has some.
                                              TMPDIR=self.cluster.directory)])
            report = json.loads("".join(output))
            self.assertIn(name, report["launcher"]["name"])
            self.assertEqual([host["ranks"] for host in report["hosts"]], [[0, 1]])

    def test_several_hosts(self):
        hosts = self.add_hosts(3, networks=2)
        hosts[1].ip("link set eth1 mtu 1400")
        report = self.report(hosts, each=2, UVCOLL_IFACE="eth1", UVCOLL_PORT_RANGE="50000-50001",
                             UVCOLL_ENCRYPT=1)
        self.assertIn("WORLD_SIZE=6", report["launcher"]["variables"])
        self.assertTrue(report["encrypt"])
        for host, found in zip(hosts, report["hosts"]):
            self.assertEqual(
                [found[key] for key in ("name", "ranks", "address", "interface", "ports", "cores")],
                [host.name, [2 * host.number, 2 * host.number + 1], host.address(network=1), "eth1",
                 [50000, 50001], len(os.sched_getaffinity(0))])
        self.assertEqual(len({(link["from"], link["to"]) for link in report["links"]}), 6)
        self.assertTrue(all(link["latency_us"] > 0 < link["bandwidth_mbit"]
                            for link in report["links"]))
        self.assertIn("host node1 has an MTU of 1400", str(report["problems"]))

    def test_many_hosts_are_timed_in_pairs_at_once(self):
        hosts = self.add_hosts(7)
        self.limit(hosts, 100)
        self.assertEqual(len({(link["from"], link["to"]) for link in self.report(hosts)["links"]}),
                         42)

    def test_tight_limits_are_warnings(self):
        host = self.cluster.add_host()
        core = min(os.sched_getaffinity(0))
        status, output = finish(host.start("taskset", "-c", core, "prlimit", "--nofile=70",
                                           CHECK[0], "run", "-n", 2, *CHECK))
        self.assertEqual(status, 0, output)
        self.assertIn("warning: host node0 has 2 ranks on 1 core", output)
        self.assertIn("what to change: run `ulimit -n 72`", output)


class Unwell(Check):
    def test_a_slow_link(self):
        hosts = self.add_hosts(3)
        self.limit(hosts, 100)
        self.limit(hosts[2:], 5)
        report = self.report(hosts)
        self.assertEqual(report["status"], 3)
        self.assertLessEqual({("node2", "node0"), ("node2", "node1")},
                             set(self.links_in(report, "slow")))
        # The limit is an upper bound however busy this machine is, and far below the others'.
        self.assertEqual([link["bandwidth_mbit"] < 7 for link in report["links"]],
                         4 * [False] + 2 * [True])

    def test_a_blocked_link(self):
        hosts = self.add_hosts(3)
        hosts[2].filter(f"ip saddr {hosts[1].address()} tcp flags == syn reject with tcp reset")
        report = self.report(hosts, UVCOLL_HOST_TIMEOUT=HOST_TIMEOUT)
        self.assertEqual((report["status"], self.links_in(report, "blocked")),
                         (1, [("node1", "node2")]))
        problem, = report["problems"]
        self.assertRegex(problem["problem"], r"10.77.0.3 port \d+: Connection refused")
        self.assertIn("UVCOLL_PORT_RANGE", problem["advice"])

    def test_a_switch_with_a_smaller_mtu(self):
        hosts = self.add_hosts(2)
        for host in hosts:
            host.ip("link set eth0 mtu 9000")
        status, output = self.check(hosts)
        self.assertEqual(status, 1)
        self.assertRegex(output, "node0 to host node1 .* stall\n  what to change: look for an MTU")

    def test_a_host_that_loses_large_packets(self):
        hosts = self.add_hosts(3)
        hosts[2].filter("meta length > 2000 drop")  # Which any hello of TLS is below.
        for host in hosts:
            host.ip("link set eth0 mtu 9000")
            self.cluster.switch.ip(f"link set {host.name}-0 mtu 9000")
        report = self.report(hosts)
        self.assertEqual(self.links_in(report, "stalled"), [("node0", "node2"), ("node1", "node2")])
        self.assertIn("begin or end at host node2", str(report["problems"]))
        self.assertEqual(report["status"], 1)

    def test_a_rank_that_does_not_come(self):
        status, output = finish(self.start_rank(self.cluster.add_host(), 0, 2, "--timeout", "200ms",
                                                program=CHECK))
        self.assertEqual(status, 1)
        self.assertRegex(output, "(?s)error: .*rank 1 of 2 did not come.*The job will not work")

    def test_a_launcher_that_cannot_be_used(self):
        status, output = finish(self.cluster.add_host().start(*CHECK, "--json", SLURM_PROCID=0,
                                                              SLURM_STEP_NUM_TASKS=2))
        report = json.loads(output)
        self.assertEqual((status, report["launcher"]["name"]), (1, "srun"))
        self.assertIn("--mpi=pmix", report["problems"][0]["problem"])
