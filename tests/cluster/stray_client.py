"""Connects to a port of the test's own job on this host, but not as this release's ranks do."""

import hashlib
import hmac
import socket
import struct
import sys

CHALLENGE_BYTES = 40


def connect(port):
    return socket.create_connection(("127.0.0.1", int(port)), timeout=100)


def read_until_dropped(connection):
    received = b""
    try:
        while more := connection.recv(4096):
            received += more
    except ConnectionResetError:
        pass
    return received


def hash_of(*parts):
    joined = b"".join(struct.pack("=Q", len(part)) + part for part in parts)
    return hashlib.blake2b(joined, digest_size=32).digest()


def stray(*ports):
    """Closes, sends junk and stays silent, and says when it has been dropped."""
    silent = []
    for port in ports:
        connect(port).close()
        with connect(port) as connection:
            connection.sendall(b"GET / HTTP/1.1\r\n" * 20)
            assert not any(read_until_dropped(connection)[CHALLENGE_BYTES:])
        silent.append(connect(port))
    print("ready", flush=True)
    for connection in silent:
        assert len(read_until_dropped(connection)) == CHALLENGE_BYTES
    print("dropped")


def other_release(port, token, version, rank, world):
    """The handshake's layout is the same in every release."""
    with connect(port) as connection:
        challenge = connection.recv(CHALLENGE_BYTES, socket.MSG_WAITALL)
        nonce = bytes(32)
        greeting = struct.pack("=iiiiQQ", int(version), int(rank), 0, int(world), 0, 0)
        signed = hash_of(b"caller", challenge, nonce, greeting)
        proof = hmac.digest(hash_of(token.encode()), signed, "sha512")[:32]
        connection.sendall(nonce + greeting + proof)
        print(read_until_dropped(connection))


{"stray": stray, "other_release": other_release}[sys.argv[1]](*sys.argv[2:])
