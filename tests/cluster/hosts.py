"""A cluster of network namespaces whose hosts have names, and can be cut off or powered off."""

import contextlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "bench"))
from tooling.hosts import PATH, Namespace, NoNamespace, Switch  # noqa: E402


def kept_variables():
    """The tests may themselves run under a launcher, whose variables must not reach the ranks."""
    kept = {name: value for name, value in os.environ.items()
            if name in ("HOME", "LD_LIBRARY_PATH") or name.endswith("SAN_OPTIONS")}
    return {**kept, "PATH": PATH}


def require(*programs):
    for program in programs:
        if not shutil.which(program, path=PATH):
            raise unittest.SkipTest(f"{program} is not installed")


class Host(Namespace):
    def __init__(self, cluster, number):
        super().__init__(cluster.cleanup, cluster.switch)
        self.cleanup = cluster.cleanup
        self.processes = []
        self.number = number
        self.name = f"node{number}"
        self.run("hostname", self.name)
        self._names = cluster.directory / f"{self.name}.hosts"
        self._names.touch()
        self.run("mount", "--no-mtab", "--bind", self._names, "/etc/hosts")

    def start(self, *command, **variables):
        """A variable whose value is None is left unset."""
        given = {name: str(value) for name, value in variables.items() if value is not None}
        process = subprocess.Popen(self.command(command), env={**kept_variables(), **given},
                                   text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                   stderr=subprocess.STDOUT)
        self.cleanup.enter_context(process)
        self.cleanup.callback(process.kill)
        self.processes.append(process)
        return process

    def address(self, family=4, network=0):
        last = self.number + 1
        return f"10.77.{network}.{last}" if family == 4 else f"fd77:{network + 1}::{last}"

    def know(self, names):
        """Replaces what this host resolves with (address, name) pairs."""
        pairs = [("127.0.0.1", "localhost"), *names]
        self._names.write_text("".join(f"{address} {name}\n" for address, name in pairs))

    def set_kernel(self, setting, value):
        self.run("sh", "-c", f"echo {value} >/proc/sys/net/{setting}")

    def add_dead_end(self, address):
        """An interface that leads nowhere, as a container bridge does."""
        self.ip("link add docker0 type bridge", f"address add {address}/16 dev docker0",
                "link set docker0 up")

    def filter(self, *rules):
        """Applies nftables rules to what arrives, so that the sender is none the wiser."""
        require("nft")
        chain = "\n".join(["type filter hook input priority 0", *rules])
        self.run("nft", "-f", "-", stdin=f"table inet cut {{\nchain input {{\n{chain}\n}}\n}}\n")

    def drop_tcp_for(self, duration):
        """The kernel ends it, so that it is no longer on a busy machine."""
        self.filter()
        self.run("nft", "-f", "-", stdin=f"""
            add set inet cut lost {{ type inet_proto; flags timeout; }}
            add element inet cut lost {{ tcp timeout {duration} }}
            add rule inet cut input meta l4proto @lost drop\n""")

    def unfilter(self):
        self.run("nft", "flush", "ruleset")

    def translate(self, incoming, outgoing="accept"):
        """Applies an nftables rule of NAT to the connections each way on eth0."""
        require("nft")
        self.run("nft", "-f", "-", stdin=f"""table ip nat {{
            chain incoming {{ type nat hook prerouting priority -100; iifname eth0 {incoming}; }}
            chain outgoing {{ type nat hook postrouting priority 100; oifname eth0 {outgoing}; }}
            }}\n""")

    def listeners(self):
        """The (address, port) of each listening TCP or UDP socket."""
        lines = self.run("ss", "--no-header", "--listening", "--numeric", "--tcp", "--udp")
        ends = [line.split()[4].rpartition(":") for line in lines.splitlines()]
        return [(address, int(port)) for address, _, port in ends]

    def unaccepted_connections(self):
        """How many wait at this host's Unix listeners. Those have no inode yet."""
        lines = Path(f"/proc/{self.pid}/net/unix").read_text().splitlines()
        return sum(line.split()[6] == "0" for line in lines)

    def bytes_received(self, interface):
        lines = Path(f"/proc/{self.pid}/net/dev").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.split()[0] == f"{interface}:")


class Cluster:
    """Hosts node0, node1... Each has an interface eth0, eth1... for each network."""

    def __init__(self):
        require("unshare", "nsenter", "setpriv", "ip", "ss")
        with contextlib.ExitStack() as self.cleanup:
            self.directory = Path(self.cleanup.enter_context(tempfile.TemporaryDirectory()))
            try:
                self.switch = Switch(self.cleanup)
            except NoNamespace as error:
                raise unittest.SkipTest(str(error)) from None
            self.cleanup = self.cleanup.pop_all()
        self.hosts = []
        self._bridges = set()

    def close(self):
        self.cleanup.close()

    def add_host(self, families=(4,), networks=1):
        host = Host(self, len(self.hosts))
        self.hosts.append(host)
        for network in range(networks):
            self._plug_in(host, network, families)
        for each in self.hosts:
            each.know((other.address(), other.name) for other in self.hosts)
        return host

    def _plug_in(self, host, network, families):
        bridge = f"bridge{network}"
        if bridge not in self._bridges:
            self._bridges.add(bridge)
            self.switch.add_bridge(bridge)
        suffixes = {4: "/24", 6: "/64 nodad"}
        addresses = [host.address(family, network) + suffixes[family] for family in families]
        self.switch.plug_in(bridge, f"{host.name}-{network}", host, f"eth{network}", addresses)

    def add_container(self, host):
        """As on Docker's bridge, with every port published under its own number."""
        inner = Host(self, host.number)
        host.ip(f"link add docker0 type veth peer name eth0 netns {inner.pid}",
                "address add 172.17.0.1/16 dev docker0", "link set docker0 up")
        inner.ip("address add 172.17.0.2/16 dev eth0", "link set eth0 up",
                 "route add default via 172.17.0.1")
        host.set_kernel("ipv4/ip_forward", 1)
        host.translate("meta l4proto tcp dnat to 172.17.0.2", "masquerade")
        return inner

    def cut(self, one, other, verdict, family):
        protocol = "ip" if family == 4 else "ip6"
        for here, there in ((one, other), (other, one)):
            here.filter(f"{protocol} saddr {there.address(family)} meta l4proto tcp {verdict}")

    def isolate(self, host):
        """In both directions at once: a host that could still send would spread its own view."""
        self.switch.ip(f"link set {host.name}-0 down")

    def power_off(self, host):
        """Unplugs it first, so that its kernel cannot say goodbye."""
        self.isolate(host)
        for process in host.processes:
            process.kill()

    def remote_shell(self):
        """A program that launchers can use in place of ssh. It too passes on no variables."""
        variables = {**kept_variables(), "TMPDIR": self.directory}
        login = shlex.join(["env", "-i", *(f"{name}={value}" for name, value in variables.items())])
        cases = "".join(f'{host.name}) shift; exec {shlex.join(host.side_entry)} {login} '
                        'sh -c "$*";;\n'
                        for host in self.hosts)
        script = self.directory / "remote-shell"
        script.write_text(f'#!/bin/sh\nwhile [ $# -gt 0 ]; do case $1 in\n{cases}'
                          'esac; shift; done; exit 1\n')
        script.chmod(0o755)
        return script
