"""The hosts of `bench/compare --hosts`, with their delay, and how contenders get onto them."""

import shlex
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Sequence

from .builds import Build
from .contenders import Contender
from .hosts import Switch, address_of, limited_hosts, rendezvous_on_first_host
from .processes import BenchError, started


@dataclass(frozen=True)
class Links:
    hosts: int
    megabits: int
    delay_us: int
    # "netem", "a forwarder" or "nothing".
    delayed_by: str
    # Half of a round trip between two idle hosts.
    measured_delay_us: float

    def __str__(self) -> str:
        asked = f" ({self.delay_us:,} us added by {self.delayed_by})" if self.delay_us else ""
        return (f"{self.hosts} hosts, links of {self.megabits:,} Mbit/s, "
                f"{self.measured_delay_us:,.0f} us one way{asked}")


def _start_server(cleanup: ExitStack, command: Sequence[str]) -> None:
    server = cleanup.enter_context(started(command, {}))
    assert server.stdout and server.stderr
    if server.stdout.readline() != "ready\n":
        raise BenchError(f"cannot set up the hosts: {server.stderr.read().strip()}")


class Network:
    def __init__(
        self, cleanup: ExitStack, build: Build, count: int, megabits: int, delay_us: int
    ) -> None:
        self._switch = Switch(cleanup)
        self.hosts = limited_hosts(cleanup, self._switch, count, megabits)
        for number, host in enumerate(self.hosts):
            host.run("hostname", f"host{number}")
        delayed_by = self._delay(cleanup, build, megabits, delay_us) if delay_us else "nothing"
        self.links = Links(count, megabits, delay_us, delayed_by, self._round_trip_us() / 2)
        directory = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="uvcoll-compare-"))
        # What a launcher can use in place of ssh.
        self.remote_shell = Path(directory, "remote-shell")
        cases = "".join(f'{address_of(number)}) shift; exec {shlex.join(host.side_entry)} '
                        'sh -c "$*";;\n' for number, host in enumerate(self.hosts))
        self.remote_shell.write_text(
            f"#!/bin/sh\nwhile [ $# -gt 0 ]; do case $1 in\n{cases}esac; shift; done; exit 1\n")
        self.remote_shell.chmod(0o700)

    def _delay(self, cleanup: ExitStack, build: Build, megabits: int, delay_us: int) -> str:
        ports = [f"port{number}" for number in range(len(self.hosts))]
        netem = f"root netem delay {delay_us}us rate {megabits}mbit limit 100000"
        try:
            for port in ports:
                self._switch.run(*f"tc qdisc replace dev {port} {netem}".split())
            return "netem"
        except OSError:
            self._switch.ip(*(f"link set {port} nomaster" for port in ports))
        indices = [self._switch.run("ip", "link", "show", port).partition(":")[0] for port in ports]
        program = build.program("delaying_switch")
        _start_server(cleanup, self._switch.command([program, delay_us, *indices]))
        return "a forwarder"

    def _round_trip_us(self) -> float:
        probe = [sys.executable, "-I", Path(__file__).with_name("round_trip.py"), address_of(1)]
        with ExitStack() as cleanup:
            _start_server(cleanup, self.hosts[1].command([*probe, "echo"]))
            answer = self.hosts[0].run(*probe, "time")
        return float(answer)

    def spread(self, contender: Contender) -> Contender:
        """For one that forks its ranks, each of which then enters its host: see fork_ranks.hpp."""
        return replace(
            contender,
            command=lambda ranks: self.hosts[0].command(contender.command(ranks)),
            environment=contender.environment | rendezvous_on_first_host()
            | {"BENCH_HOSTS": " ".join(str(host.pid) for host in self.hosts)})
