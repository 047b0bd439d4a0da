"""Connects to a port of the test's own job on this host, but not as this release's ranks do."""

import hashlib
import socket
import ssl
import struct
import sys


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
    return hashlib.sha256(b"".join(struct.pack("=Q", len(part)) + part for part in parts)).digest()


def try_tls_with_no_key(port):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    try:
        context.wrap_socket(connect(port)).close()
    except ssl.SSLError:
        return
    raise AssertionError("it was let in")


def stray(*ports):
    """Closes, sends junk, has no key and stays silent, and says when it has been dropped."""
    silent = []
    for port in ports:
        connect(port).close()
        with connect(port) as connection:
            connection.sendall(b"GET / HTTP/1.1\r\n" * 20)
            assert len(read_until_dropped(connection)) <= 7  # One alert of TLS.
        try_tls_with_no_key(port)
        silent.append(connect(port))
    print("ready", flush=True)
    for connection in silent:
        assert not read_until_dropped(connection)
    print("dropped")


def other_release(port, token, version, rank, world):
    """Later releases keep the greeting's layout. Between a user's own processes it has no TLS."""
    with socket.socket(socket.AF_UNIX) as connection:
        key = hash_of(token.encode())
        name, = struct.unpack("=Q", hash_of(struct.pack("=H", int(port)), key, bytes(8))[:8])
        connection.connect(f"\0uvcoll-{name:016x}-0")
        key_id = hash_of(b"key", key)[:8]
        greeting = struct.pack("=iiiiQQ", int(version), int(rank), 0, int(world), 0, 0)
        connection.sendall(greeting + struct.pack("=QQ8sQ", 0, 0, key_id, 1))
        print(read_until_dropped(connection))


{"stray": stray, "other_release": other_release}[sys.argv[1]](*sys.argv[2:])
