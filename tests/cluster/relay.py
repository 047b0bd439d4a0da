"""Stands between the ranks of a test's own job, records what they send, and spoils one record.

Usage: relay.py PORT CAPTURE ACTION. The test's firewall redirects the connections to this host
here. After a line on standard input, ACTION is done to the next encrypted record that is at least
as long as the line says.
"""

import contextlib
import socket
import struct
import sys
import threading

SO_ORIGINAL_DST = 80
ENCRYPTED = 23  # The type of a record.
ACTIONS = {
    "watch": None,
    "change": lambda record: record[:-1] + bytes([record[-1] ^ 1]),
    "lengthen": lambda record: record[:3] + bytes([record[3] ^ 32]) + record[4:],
    "replay": lambda record: 2 * record,
    "drop_byte": lambda record: record[:-1],
    "drop_record": lambda record: b"",
}
port, capture, action = int(sys.argv[1]), open(sys.argv[2], "ab", 0), ACTIONS[sys.argv[3]]
least_lengths = []  # Of the record to be spoiled, if one is.
lock = threading.Lock()


def next_piece(source):
    if action is None:
        return source.recv(1 << 16)
    header = source.recv(5, socket.MSG_WAITALL)
    length = int.from_bytes(header[3:], "big")
    return header and header + source.recv(length, socket.MSG_WAITALL)


def pass_on(source, sink):
    with contextlib.suppress(OSError):
        while piece := next_piece(source):
            capture.write(piece)
            with lock:
                if least_lengths and piece[0] == ENCRYPTED and len(piece) >= least_lengths[0]:
                    least_lengths.clear()
                    piece = action(piece)
            sink.sendall(piece)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_WR)  # What it has sent may still be on its way back.


def serve(listener):
    while True:
        caller, _ = listener.accept()
        wanted, = struct.unpack("!2xH12x", caller.getsockopt(socket.SOL_IP, SO_ORIGINAL_DST, 16))
        try:
            rank = socket.create_connection(("127.0.0.1", wanted))
        except OSError:
            caller.close()
            continue
        for ends in ((caller, rank), (rank, caller)):
            ends[1].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=pass_on, args=ends, daemon=True).start()


threading.Thread(target=serve, args=[socket.create_server(("", port))], daemon=True).start()
print("ready", flush=True)
for line in sys.stdin:
    least_lengths.append(int(line))
    print("ready", flush=True)
