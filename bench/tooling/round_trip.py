"""Run in two hosts at once: `ADDRESS echo`, then `ADDRESS time`, which prints microseconds."""

import socket
import sys
import time
from statistics import median


def main(address: str, role: str) -> None:
    with socket.socket(type=socket.SOCK_DGRAM) as link:
        link.settimeout(130)
        if role == "echo":
            link.bind((address, 7))
            print("ready", flush=True)
            while True:
                link.sendto(*link.recvfrom(1))
        link.connect((address, 7))
        times: list[float] = []
        while len(times) < 3 or sum(times[1:]) < 0.05:
            began = time.monotonic()
            link.send(b".")
            link.recv(1)
            times.append(time.monotonic() - began)
        print(median(times) * 1e6)


if __name__ == "__main__":
    main(*sys.argv[1:])
