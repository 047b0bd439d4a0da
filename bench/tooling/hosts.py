"""Hosts on one machine: network namespaces, joined by bridges in a namespace of their own.

Nothing here changes the machine's own network or files. A namespace lasts only while a process is
in it, and each of those is killed when this one ends.
"""

import os
import secrets
import shutil
import subprocess
from contextlib import ExitStack
from typing import Optional, Sequence

# Debian keeps ip and tc out of an ordinary user's PATH.
PATH = os.environ.get("PATH", os.defpath) + ":/usr/sbin:/sbin"
_DIES_WITH_US = ["setpriv", "--pdeathsig", "KILL"]
_IS_ROOT = os.geteuid() == 0


class NoNamespace(OSError):
    """This machine, or this user, cannot make one."""


class Namespace:
    """A network, a host name and a view of the files, all its own, until `cleanup` closes."""

    def __init__(self, cleanup: ExitStack, parent: Optional["Namespace"] = None) -> None:
        kinds = ["--net", "--uts", "--mount"]
        unshare = ["unshare", *kinds, "--propagation", "private"]
        if parent:
            unshare = parent.command(unshare)
        elif not _IS_ROOT:
            unshare.append("--map-root-user")
        holder = subprocess.Popen(
            [*unshare, *_DIES_WITH_US, "sh", "-c", "echo made; exec cat"], env={"PATH": PATH},
            text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        cleanup.enter_context(holder)
        assert holder.stdout
        # Until it speaks, the holder may still be in the machine's own namespace.
        if (answer := holder.stdout.readline()) != "made\n":
            raise NoNamespace(f"cannot make a network namespace: {answer.strip()}")
        self.pid = holder.pid
        # All share one user namespace, if any, which cannot be entered from inside.
        self.side_entry = ["nsenter", f"--target={self.pid}", *kinds]
        self.ip("link set lo up")

    def command(self, words: Sequence[object]) -> list[str]:
        """Runs `words` inside, and kills them if this process dies."""
        as_owner = [] if _IS_ROOT else ["--user", "--preserve-credentials"]
        return [*self.side_entry, *as_owner, *_DIES_WITH_US, *map(str, words)]

    def run(self, *words: object, stdin: str = "") -> str:
        done = subprocess.run(
            self.command(words), input=stdin, text=True, capture_output=True, env={"PATH": PATH})
        if done.returncode != 0:
            raise OSError(f"`{' '.join(map(str, words))}` failed: {done.stderr.strip()}")
        return done.stdout

    def ip(self, *lines: str) -> None:
        self.run("ip", "-batch", "-", stdin="\n".join(lines) + "\n")


class Switch(Namespace):
    def add_bridge(self, bridge: str) -> None:
        self.ip(f"link add {bridge} up type bridge mcast_snooping 0")

    def plug_in(
        self, bridge: str, port: str, host: Namespace, interface: str, addresses: Sequence[str]
    ) -> None:
        self.ip(f"link add {port} type veth peer name {interface} netns {host.pid}",
                f"link set {port} master {bridge} up")
        host.ip(*(f"address add {address} dev {interface}" for address in addresses),
                f"link set {interface} up")


def loopback_only() -> list[str]:
    """The words that run a command in a network with only loopback; none if that cannot be."""
    words = ["unshare", "--net", *([] if _IS_ROOT else ["--map-root-user"]), "sh", "-c",
             'PATH=$PATH:/usr/sbin:/sbin ip link set lo up && exec "$@"', "sh"]
    works = shutil.which("unshare") and not subprocess.run(
        [*words, "true"], capture_output=True).returncode
    return words if works else []


def address_of(host: int) -> str:
    return f"10.0.{(host + 1) // 256}.{(host + 1) % 256}"


def rendezvous_on_first_host() -> dict[str, str]:
    """What `uvcoll::init` needs, besides RANK and WORLD_SIZE."""
    return {"MASTER_ADDR": address_of(0), "MASTER_PORT": "29500", "UVCOLL_IFACE": "eth0",
            "UVCOLL_TOKEN": secrets.token_hex(32)}


def limited_hosts(cleanup: ExitStack, switch: Switch, count: int, megabits: int) -> list[Namespace]:
    """Each host sends, and receives, at most `megabits` a second on its eth0."""
    # The bucket holds 2 ms of traffic, and never less than the largest offloaded packet.
    limit = f"root tbf rate {megabits}mbit burst {max(megabits * 250, 1 << 17)} latency 50ms"
    switch.add_bridge("switch")
    hosts = [Namespace(cleanup, switch) for _ in range(count)]
    for number, host in enumerate(hosts):
        switch.plug_in("switch", f"port{number}", host, "eth0", [f"{address_of(number)}/16"])
        switch.run(*f"tc qdisc add dev port{number} {limit}".split())
        host.run(*f"tc qdisc add dev eth0 {limit}".split())
    return hosts
