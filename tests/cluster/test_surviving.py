"""Jobs that go on without a rank. scripts/soak-regroup has more that must wait out timeouts."""

import json
import os
import signal
import sys
from pathlib import Path

from case import HANG, PORT, Case
from tooling.survivors import Survivors, holdings_of

SURVIVOR = os.environ["SURVIVOR"]
UVCOLL = os.environ["UVCOLL"]
KILLED = -signal.SIGKILL
BY_SIGKILL = r"which was killed by signal 9 \(SIGKILL\)"
SHORT_JOIN = 3  # Seconds. Tests wait it out, but ranks that are in time must also start within it.


def has_socket(pid):
    try:
        return any("socket:" in os.readlink(path) for path in Path(f"/proc/{pid}/fd").iterdir())
    except FileNotFoundError:  # It has just closed one.
        return False


def is_stopped(pid):
    return "\nState:\tT" in Path(f"/proc/{pid}/status").read_text()


class Surviving(Case):
    def new_job(self):
        job = Survivors()
        self.addCleanup(job.close)
        return job

    def launch(self, *flags, program=(SURVIVOR, "init"), **variables):
        job = self.new_job()
        host = self.cluster.hosts[0] if self.cluster.hosts else self.cluster.add_host()
        job.follow(host.start(UVCOLL, "run", *flags, "--", *program,
                              **{"UVCOLL_JOIN_TIMEOUT": HANG, **variables}))
        return job

    def start_by_hand(self, layout, way="init", **variables):
        job = self.new_job()
        for rank in self.start_job(layout, way, program=[SURVIVOR], UVCOLL_SURVIVE=1, **variables):
            job.follow(rank)
        job.await_group(range(len(layout)))
        return job

    def lose(self, job, *victims):
        """Returns the origins that have gone on."""
        left = sorted(job.running().keys() - victims)
        job.kill(*victims)
        job.await_group(left)
        return left

    def assert_left_out(self, job, *origins):
        for end in job.await_ends(origins):
            self.assertRegex(end, "was left out|found no majority")


class Supervised(Surviving):
    def test_any_number_may_be_lost(self):
        job = self.launch("-n", 4, "--survive")
        job.await_group(range(4))
        self.lose(job, 0)
        self.assertEqual(job.finish(self.lose(job, 1, 3)), [0])
        for rank in (0, 1, 3):
            self.assertRegex(job.output(), f"uvcoll run: lost rank {rank}, {BY_SIGKILL}")
        self.assertNotRegex(job.output(), "lost rank 2|first cause")

    def test_a_rank_that_dies_before_init(self):
        program = ["sh", "-c", '[ $RANK = 0 ] && exit 3; exec "$0" init', SURVIVOR]
        self.assertEqual(self.launch("-n", 3, "--survive", program=program).finish([1, 2]), [0])

    def test_the_last_group_fails(self):
        job = self.launch("-n", 2, "--survive")
        job.await_group(range(2))
        job.kill(*self.lose(job, 0))
        self.assertEqual(job.await_exits(), [128 + signal.SIGKILL])
        self.assertRegex(job.output(), "lost rank 0.*\n.*first cause: rank 1 was killed")

    def test_min_ranks_is_the_floor(self):
        job = self.launch("-n", 4, "--survive", "--min-ranks", 3)
        job.await_group(range(4))
        self.lose(job, 3)
        job.kill(1)
        self.assertEqual(job.await_exits(), [128 + signal.SIGKILL])
        self.assertIn("2 ranks are left, and --min-ranks is 3", job.output())
        self.assertEqual([group.world for group in job.groups.values()], [4, 3])

    def test_below_the_floor_the_job_is_restarted(self):
        job = self.launch("-n", 3, "--survive", "--min-ranks", 2, "--max-restarts", 1)
        job.await_group(range(3))
        self.lose(job, 2)
        job.kill(1)
        self.assertEqual(job.finish(range(2)), [0])
        self.assertEqual([(group.generation, group.world) for group in job.groups.values()],
                         [(0, 3), (1, 2), (0, 2)])

    def test_the_option_needs_no_flag(self):
        job = self.launch("-n", 3, program=[SURVIVOR, "init_to_survive"])
        job.await_group(range(3))
        self.assertEqual(job.finish(self.lose(job, 1)), [0])
        self.assertIn("lost rank 1", job.output())

    def test_ranks_that_differ_in_survive(self):
        job = self.launch("-n", 2, program=["sh", "-c", 'UVCOLL_SURVIVE=$RANK "$0" init', SURVIVOR])
        self.assertNotEqual(job.await_exits(), [0])
        self.assertRegex(job.output(), "first cause: .*survive")

    def test_init_again_is_a_job_of_those_left(self):
        job = self.launch("-n", 3, "--survive", program=[SURVIVOR, "init", "init"])
        job.await_group(range(3))
        self.lose(job, 0)
        job.send(signal.SIGUSR2, 1)
        job.wait_until(lambda: len(job.groups) == 3, "a second job")
        job.await_group([1, 2])
        self.assertEqual(job.finish(self.lose(job, 2)), [0])


class Scripts(Surviving):
    def test_a_dead_programs_script_neither_holds_up_nor_overtakes_the_others(self):
        hold = self.cluster.directory / "hold"
        os.mkfifo(hold)
        script = '"$0" init || { "$0" init; read line <"$1"; }'
        job = self.launch("-n", 3, "--survive", program=["sh", "-c", script, SURVIVOR, hold],
                          UVCOLL_JOIN_TIMEOUT=0)
        job.await_group(range(3))
        job.kill(0)
        job.wait_until(lambda: "last program has died" in job.output(), "the refusal")
        job.await_group([1, 2])
        hold.write_text("\n")
        self.assertEqual(job.finish([1, 2]), [0])
        self.assertIn("lost rank 0, which died inside its script", job.output())

    def test_no_replacement_joins_a_second_job(self):
        job = self.launch("-n", 3, "--survive", "--replace", 1, program=[SURVIVOR, "init", "init"])
        job.await_group(range(3))
        job.send(signal.SIGUSR2, 1)
        job.wait_until(lambda: len(job.groups) == 2, "a second job")
        job.await_group(range(3))
        self.assertEqual(job.finish(self.lose(job, 2)), [0])
        self.assertNotIn("replac", job.output())

    def test_a_failure_after_the_close_fails_the_run_and_no_group(self):
        for _ in range(10):
            job = self.launch("-n", 4, "--survive", "--replace", 1, FAILS_AFTER_CLOSE=0)
            job.await_group(range(4))
            self.assertEqual(job.finish(range(4)), [3])
            self.assertEqual(len(job.groups), 1)


class Replacing(Surviving):
    def launch_replacing(self, world, budget, **options):
        job = self.launch("-n", world, "--survive", "--replace", budget, **options)
        job.await_group(range(world))
        return job

    def test_until_the_budget_is_used_up(self):
        job = self.launch_replacing(3, 2)
        for victim in (0, 2):
            job.kill(victim)
            job.await_group(range(3))
        self.assertEqual({origin: rank.is_replacement for origin, rank in job.running().items()},
                         {0: True, 1: False, 2: True})
        self.assertEqual(job.finish(self.lose(job, 1)), [0])
        self.assertRegex(job.output(), f"lost rank 0, {BY_SIGKILL}.*, and replaced it\n"
                                       f".*lost rank 2, {BY_SIGKILL}.*, and replaced it\n"
                                       f".*lost rank 1, {BY_SIGKILL}(?!.*replaced)")

    def test_a_replacement_that_dies_before_init(self):
        script = ('mkdir "$1/first$RANK" 2>&- || ! mkdir "$1/second" 2>&- || '
                  '{ echo no luck >&2; exit 3; }; exec "$0" init')
        job = self.launch_replacing(2, 2, program=["sh", "-c", script, SURVIVOR,
                                                   self.cluster.directory])
        job.kill(1)
        self.assertEqual(job.finish(range(2)), [0])
        self.assertIn("no luck\n", job.lines)
        self.assertIn("lost rank 1, which exited with status 3, and replaced it", job.output())

    def test_a_replacement_that_dies_in_init(self):
        job = self.launch_replacing(3, 2)
        job.send(signal.SIGSTOP, 0)  # So that nobody is admitted yet.
        job.kill(1)
        job.wait_until(lambda: 1 in job.running(), "a replacement")
        # Its first socket is the one on which it asks for its place.
        self.eventually(lambda: has_socket(job.running()[1].pid))
        job.kill(1)
        job.send(signal.SIGCONT, 0)
        self.assertEqual(job.finish(range(3)), [0])
        self.assertEqual(job.output().count("and replaced it"), 2)

    def test_a_replacement_that_cannot_be_started(self):
        program = self.cluster.directory / "program"
        program.symlink_to(SURVIVOR)
        # By the time that rank 0 asks, nothing else is left to wake the supervisor.
        job = self.launch_replacing(2, 1, program=[program, "init"], SLOW_TO_REGROUP=1)
        program.unlink()
        self.assertEqual(job.finish(self.lose(job, 1)), [0])
        self.assertIn("rank 1 could not be replaced", job.output())
        self.assertNotIn("and replaced it", job.output())

    def test_the_last_to_remember_the_job_is_not_replaced(self):
        job = self.launch_replacing(2, 5)
        job.send(signal.SIGSTOP, 0, 1)
        job.kill(0, 1)
        self.assertEqual(job.await_exits(), [128 + signal.SIGKILL])
        self.assertEqual(len(job.groups), 1)

    def test_a_stopped_rank_is_replaced(self):
        job = self.launch_replacing(3, 2, UVCOLL_JOIN_TIMEOUT=SHORT_JOIN)
        job.send(signal.SIGSTOP, 2)
        job.kill(0)
        self.assertEqual(job.finish(range(3)), [0])
        self.assertRegex(job.output(), "lost rank 2, which did not call regroup .* replaced it")

    def test_descriptors_stay_flat(self):
        job = self.launch_replacing(3, 9)
        pids = job.processes[0].pid, job.running()[0].pid

        def count_after_loss(victim):
            job.kill(victim)
            job.await_group(range(3))
            return [holdings_of(pid).descriptors for pid in pids]

        first = count_after_loss(1)
        for victim in 4 * (2, 1):
            count_after_loss(victim)
        self.eventually(lambda: all(holdings_of(pid).descriptors <= count
                                    for pid, count in zip(pids, first)))
        self.assertEqual(job.finish(range(3)), [0])

    def test_one_trace_has_every_generation(self):
        path = self.cluster.directory / "trace.json"
        job = self.launch_replacing(3, 1, UVCOLL_TRACE=path)
        job.kill(1)
        job.await_group(range(3))
        self.assertEqual(job.finish(self.lose(job, 0)), [0])
        events = json.loads(path.read_text())["traceEvents"]
        row, = {event["pid"] for event in events if event.get("args", {}).get("name") == "rank 2"}
        self.assertEqual(sum(event.get("pid") == row and event.get("name") == "all_gather"
                             and event["ph"] != "e" for event in events), 3)

    def test_replace_needs_survive(self):
        job = self.launch("-n", 2, "--replace", 1)
        self.assertEqual(job.await_exits(), [2])
        self.assertIn("--replace needs --survive", job.output())


class Voting(Surviving):
    def check_every_way_to_join(self, layout):
        for way, address in (("init", None), ("connect", f"node0:{PORT}"),
                             ("connect_by_files", self.cluster.directory)):
            with self.subTest(way):
                job = self.start_by_hand(layout, way, OWN_ADDRESS=address)
                self.lose(job, 0, 3)
                self.assertEqual(job.finish(self.lose(job, 1)), [KILLED, KILLED, 0, KILLED, 0])

    def check_no_majority(self, layout):
        # With no limit, only seeing that the others are dead can end the wait.
        job = self.start_by_hand(layout, UVCOLL_JOIN_TIMEOUT=0)
        job.send(signal.SIGSTOP, 0, 1)
        job.kill(0, 1)
        for end in job.await_ends([2, 3]):
            self.assertIn("found no majority, which takes 3 of the job's 4 ranks", end)
        self.assertEqual(len(job.groups), 1)


class OneHost(Voting):
    def test_every_way_to_join(self):
        self.check_every_way_to_join(5 * self.add_hosts(1))

    def test_no_majority(self):
        self.check_no_majority(4 * self.add_hosts(1))

    def test_ranks_that_differ_in_survive(self):
        host = self.cluster.add_host()
        self.assert_fail([self.start_rank(host, rank, 2, "sum", UVCOLL_SURVIVE=rank)
                          for rank in range(2)], "MismatchError: .*survive")


class SeveralHosts(Voting):
    def setUp(self):
        super().setUp()
        self.hosts = self.add_hosts(3)
        self.layout = [self.hosts[number] for number in (0, 0, 1, 1, 2)]

    def test_every_way_to_join(self):
        self.check_every_way_to_join(self.layout)

    def test_no_majority(self):
        self.check_no_majority(self.layout[1:])

    def test_encrypted_and_within_four_ports_for_each_rank(self):
        job = self.start_by_hand(self.layout + self.hosts[2:], UVCOLL_ENCRYPT=1,
                                 UVCOLL_PORT_RANGE="7000-7007")
        for victim in (0, 2, 4):
            left = self.lose(job, victim)
        ports = {port for host in self.hosts for _, port in host.listeners()}
        self.assertLessEqual(ports, set(range(7000, 7008)))
        job.finish(left)

    def test_an_address_that_never_answers_holds_nothing_up(self):
        hosts = self.add_hosts(3, networks=2)
        for host in hosts:
            host.filter("iifname eth1 drop")
        # With no limits, only the refusal at the address that works can end the wait.
        job = self.start_by_hand(hosts + hosts[:1], MASTER_ADDR=hosts[0].address(),
                                 UVCOLL_JOIN_TIMEOUT=0, UVCOLL_HOST_TIMEOUT=0,
                                 STOPS_AFTER_REGROUP=2)
        job.kill(1)
        # The second victim has then yet to speak in the new job.
        self.eventually(lambda: is_stopped(job.running()[2].pid))
        job.finish(self.lose(job, 2))

    def test_a_death_ends_the_probes(self):
        first, second, third = self.hosts
        # In a range, a rank that has moved on could take the port at which others still seek it.
        job = self.start_by_hand([first, first, first, second, third],
                                 UVCOLL_PORT_RANGE="7000-7011")
        # From now on these two can make no connection, so their probes wait.
        second.filter(f"ip saddr {third.address()} tcp flags syn drop")
        third.filter(f"ip saddr {second.address()} tcp flags syn drop")
        job.kill(2)
        self.eventually(lambda: third.address() in second.run("ss", "-tn", "state", "syn-sent"))
        job.finish(self.lose(job, 4))
        self.assertNotIn("is waiting for", job.output())

    def test_the_last_votes_port_serves_if_no_other_is_free(self):
        hosts = self.hosts + self.add_hosts(1)
        job = self.start_by_hand(hosts, UVCOLL_PORT_RANGE="7000-7003")
        self.lose(job, 3)

        def free_ports():
            return set(range(7000, 7004)) - {port for _, port in hosts[0].listeners()}

        self.eventually(lambda: len(free_ports()) == 2)
        other, = free_ports() - {7000}  # The first vote had that.
        holder = hosts[0].start(sys.executable, "-uc", "import socket; "
                                f"held = socket.create_server(('', {other})); input('ready\\n')")
        self.await_ready([holder])
        job.send(signal.SIGSTOP, 1)  # So that the vote lasts until the port is free again.
        job.kill(2)
        self.eventually(lambda: 7000 not in free_ports() or 0 not in job.running())
        holder.kill()
        holder.wait()
        job.send(signal.SIGCONT, 1)
        job.finish([0, 1])

    def test_too_few_ports(self):
        ranks = self.start_job(self.hosts[:2], "sum", each=2, UVCOLL_SURVIVE=1,
                               UVCOLL_PORT_RANGE="7000-7006")
        self.assert_fail(ranks, "it has 7, and with survive this host needs 8, which is 4 for each")

    def test_a_stopped_rank_wakes_late(self):
        job = self.start_by_hand(self.layout, UVCOLL_JOIN_TIMEOUT=SHORT_JOIN)
        job.send(signal.SIGSTOP, 0)
        job.kill(3)
        group = job.await_group([1, 2, 4])
        job.send(signal.SIGCONT, 0)
        self.assert_left_out(job, 0)
        self.assertEqual(job.finish([1, 2, 4]), [4, 0, 0, KILLED, 0])
        self.assertIs(job.groups.popitem()[1], group)


class Partition(Surviving):
    def test_only_the_majority_goes_on(self):
        small, large = self.add_hosts(2)
        job = self.start_by_hand(2 * [small] + 3 * [large], UVCOLL_HOST_TIMEOUT=3)
        self.cluster.isolate(small)
        for end in job.await_ends([0, 1]):
            self.assertIn("found no majority", end)
        self.assertEqual(job.finish([2, 3, 4]), [4, 4, 0, 0, 0])
