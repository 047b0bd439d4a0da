"""Diagnosis in jobs that are too large for every rank to have a channel to every other."""

import os
import selectors
import signal

from case import HANG, PORT, RANK, TOKEN, Case, finish, release

LIMITED = ["sh", "-c", 'ulimit -Sn 60 && exec "$@"', "sh", RANK]


class ManyRanks(Case):
    def start_by_hand(self, hosts, world, steps_of, variables_of=lambda rank: {}):
        return [hosts[rank * len(hosts) // world].start(
            *LIMITED, *steps_of(rank), RANK=rank, WORLD_SIZE=world, MASTER_ADDR="node0",
            MASTER_PORT=PORT, UVCOLL_TOKEN=TOKEN, **variables_of(rank)) for rank in range(world)]

    def await_text(self, processes, wanted):
        """Reads what they all write, until that holds `wanted`."""
        text = ""
        with selectors.DefaultSelector() as selector:
            for process in processes:
                selector.register(process.stdout, selectors.EVENT_READ)
            while wanted not in text:
                ready = selector.select(HANG)
                self.assertTrue(ready, text)
                for key, _ in ready:
                    piece = os.read(key.fd, 1 << 16).decode()
                    self.assertTrue(piece, text)
                    text += piece


class FewDescriptors(ManyRanks):
    """64 ranks that may open 60 files each warn of a late one, and then go on."""

    steps = ["barrier", "0:await_input", "barrier"]

    def assert_warn_and_finish(self, processes):
        self.await_text(processes, "not arrived: rank 0\n")
        release(processes[0])
        self.outputs(processes)

    def test_by_hand(self):
        self.assert_warn_and_finish(self.start_by_hand(
            self.add_hosts(1), 64, lambda _: self.steps, lambda _: {"UVCOLL_STALL_WARNING": "1s"}))

    def test_under_our_launcher(self):
        self.assert_warn_and_finish([self.cluster.add_host().start(
            os.environ["UVCOLL"], "run", "-n", "64", *LIMITED, *self.steps,
            UVCOLL_STALL_WARNING="1s")])


class Relays(ManyRanks):
    """Of 20 ranks on two hosts, 7 waits for 14. The tree between them is 3, 1, 0, 2 and 6."""

    def start(self, steps, others=("await_input",), hosts=2, variables=None, **own_variables):
        steps = {7: ["await_input", "recv_from_14"], **steps}
        self.ranks = self.start_by_hand(
            self.add_hosts(hosts), 20, lambda rank: ["ready", *steps.get(rank, others)],
            lambda rank: {**(variables or {}), **(own_variables if rank == 7 else {})})
        self.await_ready(self.ranks)

    def stop(self, *ranks):
        for rank in ranks:
            self.ranks[rank].send_signal(signal.SIGSTOP)
            os.waitid(os.P_PID, self.ranks[rank].pid, os.WSTOPPED)

    def assert_asker_fails(self, pattern):
        release(self.ranks[7])
        self.assert_fail([self.ranks[7]], pattern)

    def leave(self, *ranks):
        self.start({rank: ["await_input", "exit"] for rank in ranks})
        for rank in ranks:
            release(self.ranks[rank])
            self.assertEqual(finish(self.ranks[rank]), (0, ""))

    def test_a_departure_is_passed_back(self):
        self.leave(14)
        self.assert_asker_fails("PeerError: rank 14 left")

    def test_a_departure_shows_though_the_relays_have_left(self):
        self.leave(0, 1, 2, 3, 6, 14)
        self.assert_asker_fails("PeerError: rank 14 left")

    def test_a_question_gets_past_busy_relays(self):
        self.start({14: ["close"]}, hosts=1, variables={"UVCOLL_PROGRESS": "caller"})
        self.assert_asker_fails("PeerError: rank 14 left")

    def test_a_stopped_relay_hides_nobody(self):
        self.start({}, UVCOLL_STALL_WARNING="100ms")
        self.stop(1, 2)
        release(self.ranks[7])
        self.await_text([self.ranks[7]], "; not answering: rank 1, rank 2\n")

    def test_a_failure_gets_past_relays_that_are_stopped_or_gone(self):
        self.start({1: ["await_input"], 2: ["exit"], 6: ["exit"]}, others=["recv_from_1"],
                   UVCOLL_OP_TIMEOUT="100ms")
        self.outputs([self.ranks[2], self.ranks[6]])
        self.stop(1)
        self.assert_asker_fails("TimeoutError")
        self.assert_fail([rank for n, rank in enumerate(self.ranks) if n not in (1, 2, 6, 7)],
                         "TimeoutError: timed out: rank 7 ")

    def test_ranks_with_no_descriptor_to_spare_come_to_no_harm(self):
        # Once rank 1 is stopped, 3 has to go around it to reach 14, and 0 to bring the answer.
        full = ["await_input", "use_up_descriptors", "ready", "await_input", "exit"]
        self.start({0: full, 14: full}, hosts=1, UVCOLL_STALL_WARNING="100ms")
        # A rank accepts the tree's channels after `init` has returned, and those need descriptors.
        self.eventually(lambda: self.cluster.hosts[0].unaccepted_connections() == 0)
        for rank in (self.ranks[0], self.ranks[14]):
            release(rank)
            self.await_ready([rank])
        self.stop(1)
        release(self.ranks[7])
        self.await_text([self.ranks[7]], "; not answering: ")
        self.ranks[1].send_signal(signal.SIGCONT)
        self.await_text([self.ranks[7]], "rank 14: in no call\n")
        release(self.ranks[14])
        self.assert_fail([self.ranks[7]], "PeerError: rank 14 left")
