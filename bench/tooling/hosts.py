"""Hosts made of network namespaces, joined by a bridge over links of a limited rate.

No namespace has a name. Each is held by a process that reads a pipe from this one, so they all
vanish, with their interfaces, however this process ends.
"""

import os
import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Iterator, Sequence

from .contenders import CompareError

_IS_ROOT = os.geteuid() == 0
# Debian keeps ip and tc out of an ordinary user's PATH.
_ENVIRONMENT = os.environ | {"PATH": os.environ.get("PATH", os.defpath) + ":/usr/sbin:/sbin"}


@dataclass(frozen=True)
class Namespace:
    holder: int

    def command(self, words: Sequence[str]) -> list[str]:
        """Runs `words` inside, and kills them if this process dies."""
        as_owner = [] if _IS_ROOT else ["--user", "--preserve-credentials"]
        enter = ["nsenter", "--target", str(self.holder), "--net", *as_owner]
        return [*enter, "setpriv", "--pdeathsig", "KILL", *words]

    def configure(self, *lines: str) -> None:
        for line in lines:
            done = subprocess.run(
                self.command(line.split()), env=_ENVIRONMENT, capture_output=True, text=True
            )
            if done.returncode != 0:
                raise CompareError(f"`{line}` failed: {done.stderr.strip()}")


def address_of(host: int) -> str:
    return f"10.0.{(host + 1) // 256}.{(host + 1) % 256}"


def _hold(stack: ExitStack, unshare: Sequence[str]) -> Namespace:
    pipe = subprocess.PIPE
    holder = stack.enter_context(
        subprocess.Popen(
            [*unshare, "sh", "-c", "echo ready; exec cat"], stdin=pipe, stdout=pipe, stderr=pipe
        )
    )
    assert holder.stdout and holder.stderr
    # Until it speaks, the holder may still be in the machine's own namespace.
    if holder.stdout.readline() != b"ready\n":
        raise CompareError(f"cannot make a network namespace: {holder.stderr.read().decode()}")
    return Namespace(holder.pid)


@contextmanager
def limited_hosts(count: int, megabits: int) -> Iterator[list[Namespace]]:
    """Each host sends, and receives, at most `megabits` a second."""
    # The bucket holds 2 ms of traffic, and never less than the largest offloaded packet.
    limit = f"root tbf rate {megabits}mbit burst {max(megabits * 250, 1 << 17)} latency 50ms"
    with ExitStack() as stack:
        switch = _hold(stack, ["unshare", "--net", *([] if _IS_ROOT else ["--map-root-user"])])
        switch.configure("ip link add switch up type bridge")
        hosts = [_hold(stack, switch.command(["unshare", "--net"])) for _ in range(count)]
        for number, host in enumerate(hosts):
            switch.configure(
                f"ip link add port{number} type veth peer name eth0 netns {host.holder}",
                f"ip link set port{number} master switch up",
                f"tc qdisc add dev port{number} {limit}",
            )
            host.configure(
                "ip link set lo up",
                f"ip address add {address_of(number)}/16 dev eth0",
                "ip link set eth0 up",
                f"tc qdisc add dev eth0 {limit}",
            )
        yield hosts
