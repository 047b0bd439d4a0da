import struct
from functools import cache, reduce

from support import ExampleTest, example, numbers

ROWS = 7
WIDTH = 16
SHARDS = 8
SHARD_UNITS = 8


def single(value):
    """A sum or product of floats that is rounded to double and then to float has a float's bits."""
    return struct.unpack("f", struct.pack("f", value))[0]


def add(a, b):
    return single(a + b)


def dot(pairs):
    return reduce(add, (single(a * b) for a, b in pairs), 0.0)


def load(table, i, j):
    key = ((table << 32) + (i << 16) + j + 1) * 0x9e3779b97f4a7c15
    return (key * key % 2 ** 64 >> 40) / 2 ** 23 - 1


@cache
def hidden(row, unit):
    return max(dot((load(0, row, i), load(1, i, unit)) for i in range(WIDTH)), 0.0)


def shard_terms(row, j):
    return [dot((hidden(row, unit), load(2, unit, j)) for unit in range(first, first + SHARD_UNITS))
            for first in range(0, SHARDS * SHARD_UNITS, SHARD_UNITS)]


def add_neighbours(terms, until):
    while len(terms) > until:
        terms = list(map(add, terms[::2], terms[1::2]))
    return terms


def changed_by_the_ring(outputs, ranks, batch):
    changed = 0
    for first in range(0, len(outputs), batch * WIDTH):
        call = outputs[first:first + batch * WIDTH]
        for i, terms in enumerate(call):
            held = add_neighbours(terms, ranks)
            start = i * ranks // len(call) + 1
            changed += [reduce(add, held[start:] + held[:start])] != add_neighbours(terms, 1)
    return changed


class TensorParallel(ExampleTest):
    def test_both_orders_have_the_bits_of_a_serial_model(self):
        outputs = [shard_terms(row, j) for row in range(ROWS) for j in range(WIDTH)]
        checksum = 0
        for terms in outputs:
            [bits] = struct.unpack("I", struct.pack("f", *add_neighbours(terms, 1)))
            checksum = (checksum * 31 + bits) % 2 ** 32

        output = self.output_of(example("tensor_parallel", "--rows", ROWS))
        self.assertIn(f"{ROWS * WIDTH} outputs with checksum {checksum:08x}", output)
        worlds = [1, 2, 4, 8]
        counts = r" +(\d+)" * 4 + "$"
        self.assertEqual(numbers("^pairwise" + counts, output), [(n, 0, 0, 0) for n in worlds])
        ring = [(n, *(changed_by_the_ring(outputs, n, batch) for batch in [1, 5, ROWS]))
                for n in worlds]
        self.assertEqual(numbers("^ring" + counts, output), ring)
        self.assertNotIn(0, ring[-1])

    def test_ranks_that_do_not_divide_the_shards(self):
        self.assert_refused(example("tensor_parallel", "--ranks", 3), "must be 1, 2, 4 or 8")
