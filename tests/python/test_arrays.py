"""Every call of the NumPy API, against NumPy's own answer."""

import array
import functools

import ml_dtypes
import numpy as np
import pytest
import uvcoll

WORLD = 3
NUMBERS = ["float16", "float32", "float64", "int8", "int16", "int32", "int64", "uint8", "uint16",
           "uint32", "uint64", "complex64", "complex128", "bool", ml_dtypes.bfloat16]
OPS = {"sum": np.add, "prod": np.multiply, "min": np.minimum, "max": np.maximum,
       "bit_and": np.bitwise_and, "bit_or": np.bitwise_or, "bit_xor": np.bitwise_xor}


def on_ranks(body):
    """Makes a test of a function of a Comm."""
    @pytest.mark.parametrize("transport", ["shm", "tcp"])
    def test(transport):
        uvcoll.spawn(WORLD, body, transport=transport)
    return test


def values(rank, shape=(7, 2), dtype="float32"):
    """Small enough that every sum and product is exact."""
    numbers = np.random.default_rng(rank).integers(0, 4, (2, *shape))
    if np.dtype(dtype).kind == "c":
        return np.asarray(numbers[0] + 1j * numbers[1]).astype(dtype)
    return np.asarray(numbers[0]).astype(dtype)


def everyones(*how):
    return [values(rank, *how) for rank in range(WORLD)]


def check(got, wanted):
    assert type(got) is np.ndarray
    np.testing.assert_array_equal(got, wanted, strict=True)


def layouts(like):
    """Arrays with the values of `like`, each with all the memory that it lies in."""
    def view(shape, index):
        whole = np.full(shape, 99, like.dtype)
        return whole[index], whole

    rows, columns = like.shape
    transposed = np.zeros((columns, rows), like.dtype)
    unaligned = np.zeros(like.nbytes + 1, np.uint8)[1:].view(like.dtype).reshape(like.shape)
    for part, whole in (view(like.shape, ...), (transposed.T, transposed), (unaligned, unaligned),
                        view((2 * rows, columns), np.s_[::2]), view(like.shape, np.s_[::-1, ::-1]),
                        view((rows, columns + 3), np.s_[:, 1:-2])):
        part[...] = like
        yield part, whole


@on_ranks
def test_every_type_and_op(comm):
    for dtype in map(np.dtype, NUMBERS):
        for name, op in OPS.items():
            x = values(comm.rank, (7, 2), dtype)
            if (name.startswith("bit") and dtype.kind not in "iub"
                    or name in ("min", "max") and dtype.kind == "c"):
                with pytest.raises(uvcoll.UsageError, match=name):
                    comm.all_reduce(x, op=name)
                continue
            check(comm.all_reduce(x, op=name).result(),
                  functools.reduce(op, everyones((7, 2), dtype)))
            check(x, values(comm.rank, (7, 2), dtype))
    check(comm.all_reduce(np.array([3.0 * comm.rank]), "AVG").result(), np.array([3.0]))


@on_ranks
def test_types_and_shapes_travel(comm):
    right, left = (comm.rank + 1) % WORLD, (comm.rank - 1) % WORLD
    for dtype in NUMBERS:
        for shape in [(), (0,), (2, 0, 3), (1,), (4, 1, 3), (50_000,)]:
            x = values(comm.rank, shape, dtype)
            check(comm.all_reduce(x).result(),
                  np.asarray(functools.reduce(np.add, everyones(shape, dtype))))
            check(comm.broadcast(x if comm.rank == 1 else None, 1).result(),
                  values(1, shape, dtype))
            sent = comm.send(x, right)
            check(comm.recv(left).result(), values(left, shape, dtype))
            assert sent.result() is None
            check(comm.scatter(x if comm.rank == 2 else None, 2).result(),
                  np.array_split(np.atleast_1d(values(2, shape, dtype)), WORLD)[comm.rank])


@on_ranks
def test_calls_without_out(comm):
    rank, all_x = comm.rank, everyones()
    x = all_x[rank]
    total = sum(all_x)
    reduced, gathered = comm.reduce(x, 1).result(), comm.gather(x[:rank], 1).result()
    ragged = np.concatenate([part[:r] for r, part in enumerate(all_x)])
    if rank == 1:
        check(reduced, total)
        check(gathered, ragged)
    else:
        assert reduced is None and gathered is None
    check(comm.all_gather(x[:rank]).result(), ragged)
    check(comm.reduce_scatter(x).result(), total[comm.chunk(7)])
    check(comm.reduce_scatter(x, counts=[0, 6, 1]).result(), np.split(total, [0, 6])[rank])
    check(comm.inclusive_scan(x).result(), sum(all_x[:rank + 1]))
    check(comm.exclusive_scan(x).result(), sum(all_x[:rank], np.zeros_like(x)))
    assert comm.exclusive_scan([True], "min").result().tobytes() == b"\1"
    check(comm.all_to_all(x[:6]).result(),
          np.concatenate([part[2 * rank:2 * rank + 2] for part in all_x]))
    check(comm.all_to_all(x[:3], send_counts=[0, 1, 2], recv_counts=np.full(WORLD, rank)).result(),
          np.concatenate([np.split(part[:3], [0, 1])[rank] for part in all_x]))
    for sender, part in enumerate(comm.all_to_all([x[:rank + r] for r in range(WORLD)]).result()):
        check(part, all_x[sender][:sender + rank])
    first, second = comm.all_reduce_many([x, x[0]]).result()
    check(first, total)
    check(second, total[0])
    assert uvcoll.chunk_bounds(7, WORLD) == [slice(0, 3), slice(3, 5), slice(5, 7)]


@on_ranks
def test_out_of_any_layout(comm):
    rank, all_x = comm.rank, everyones((6, 2))
    total, joined, own = sum(all_x), np.concatenate(all_x), slice(2 * rank, 2 * rank + 2)
    right, left = (rank + 1) % WORLD, (rank - 1) % WORLD

    def exchange(x, out):
        comm.send_from(x, right)
        return comm.recv(left, out=out)

    calls = [
        (lambda x, out: comm.all_reduce(x, out=out), total),
        (lambda x, out: comm.all_reduce_many([x], out=[out]), total),
        (lambda x, out: comm.reduce(x, 0, out=out), total if rank == 0 else None),
        (lambda x, out: comm.inclusive_scan(x, out=out), sum(all_x[:rank + 1])),
        (lambda x, out: comm.reduce_scatter(x, out=out), total[own]),
        (lambda x, out: comm.all_gather(x, out=out), joined),
        (lambda x, out: comm.all_gather(x[:rank], counts=[0, 1, 2], out=out),
         np.concatenate([all_x[1][:1], all_x[2][:2]])),
        (lambda x, out: comm.gather(x, 2, out=out), joined if rank == 2 else None),
        (lambda x, out: comm.broadcast(x, 1, out=out), all_x[1]),
        (lambda x, out: comm.scatter(x, 1, out=out), all_x[1][own]),
        (lambda x, out: comm.scatter(x, 1, counts=[1, 1, 4], out=out),
         np.split(all_x[1], [1, 2])[rank]),
        (lambda x, out: comm.all_to_all(x, out=out), np.concatenate([x[own] for x in all_x])),
        (exchange, all_x[left]),
    ]
    for call, wanted in calls:
        for turn in range(6):
            x, _ = list(layouts(all_x[rank]))[(turn + rank) % 6]
            x.flags.writeable = False
            if wanted is None:
                assert call(x, None).result() is None
                continue
            out, whole = list(layouts(np.full_like(wanted, -1)))[(turn + 2 * rank + 1) % 6]
            call(x, out).result()
            check(out, wanted)
            assert np.count_nonzero(whole == 99) == whole.size - out.size


@on_ranks
def test_in_place(comm):
    all_x = everyones((6, 2))
    for x, _ in layouts(all_x[comm.rank]):
        assert comm.all_reduce(x, out=x).result() is x
        check(x, sum(all_x))
    x = all_x[comm.rank].copy()
    comm.all_to_all(x, out=x).result()
    check(x, np.concatenate([part[comm.chunk(6)] for part in all_x]))
    comm.all_gather(x[comm.chunk(6)], out=x).result()
    check(x, np.concatenate([all_x[r][2 * r:2 * r + 2] for r in range(WORLD)]))


@on_ranks
def test_a_later_call_shows_that_a_strided_out_is_written(comm):
    grid = np.ones((100_000, 2))
    comm.all_reduce(grid[:, 0], out=grid[:, 0])
    comm.barrier().result()
    check(grid, np.broadcast_to([3.0, 1.0], grid.shape))


@on_ranks
def test_without_out_the_input_may_change_at_once(comm):
    x = np.full(300_000, 1.0)
    futures = [comm.all_reduce(x), comm.all_gather(x), comm.broadcast(x, 0), comm.scatter(x, 0),
               comm.reduce_scatter(x), comm.all_to_all(x), comm.recv((comm.rank - 1) % WORLD)]
    comm.send(x, (comm.rank + 1) % WORLD)
    x[:] = np.nan
    assert [set(future.result()) for future in futures] == [{3}, {1}, {1}, {1}, {3}, {1}, {1}]


@on_ranks
def test_messages(comm):
    if comm.rank != 0:
        comm.send(np.full((2, comm.rank), comm.rank), 0, tag=5).result()
        comm.send([comm.rank, 7], 0, tag=6).result()
        return
    for source, got in sorted(comm.recv_any(5).result() for _ in range(2)):
        check(got, np.full((2, source), source))
    grid = np.full((3, 2), -1)
    received = comm.recv_any(tag=6, out=grid[:, 1]).result()
    assert received.count == 2 and grid.tolist() == [[-1, received.source], [-1, 7], [-1, -1]]
    assert comm.recv(3 - received.source, 6, out=grid).result() == 2


class OnlyDLPack:
    def __init__(self, given):
        self.__dlpack__, self.__dlpack_device__ = given.__dlpack__, given.__dlpack_device__

    def __dlpack__(self, **options):
        return vars(self)["__dlpack__"](**options)

    def __dlpack_device__(self):
        return vars(self)["__dlpack_device__"]()


@on_ranks
def test_things_that_are_no_arrays(comm):
    assert repr(comm.all_reduce(2).result()) == repr(np.int64(6))
    assert repr(comm.all_reduce(np.float32(0.5)).result()) == repr(np.float32(1.5))
    assert repr(comm.all_reduce(comm.rank == 1).result()) == repr(np.True_)
    assert repr(comm.broadcast(comm.rank + 0.5, 2).result()) == repr(np.float64(2.5))
    assert comm.all_gather(comm.rank).result().tolist() == [0, 1, 2]
    assert comm.all_reduce([[1, 2]]).result().tolist() == [[3, 6]]
    assert comm.all_gather(b"ab"[:comm.rank]).result().tobytes() == b"aab"
    numbers, text, hidden = array.array("d", [1, 2]), bytearray(3), np.ones((2, 2), np.int16)
    assert comm.all_reduce(numbers, out=numbers).result() is numbers
    comm.broadcast(b"xyz", 0, out=memoryview(text)).result()
    comm.all_reduce(OnlyDLPack(hidden.T), out=OnlyDLPack(hidden)).result()
    assert (numbers.tolist(), text, hidden.tolist()) == ([3, 6], b"xyz", [[3, 3], [3, 3]])


@on_ranks
def test_records_and_dates_move(comm):
    for dtype in ([("a", "i2"), ("b", "f8")], "datetime64[s]", "U3", np.longdouble):
        def of(rank):
            return np.full(2, rank).astype(dtype)

        check(comm.all_gather(of(comm.rank)).result(), np.concatenate([of(0), of(1), of(2)]))
        check(comm.broadcast(of(comm.rank), 1).result(), of(1))
        comm.send(of(2), comm.rank)
        check(comm.recv(comm.rank).result().view(of(0).dtype), of(2))


@on_ranks
def test_shared_memory(comm):
    memory = comm.memory()
    x = memory.array(values(comm.rank, (20_000, 2)))
    out = memory.zeros((20_000, 2), np.float32)
    assert not out.any() and memory.empty(0).shape == (0,)
    comm.all_reduce(x, out=out).result()
    comm.close().result()
    check(out, sum(everyones((20_000, 2))))
    with pytest.raises(MemoryError):
        memory.empty(2**50, np.uint8)
    with pytest.raises(uvcoll.UsageError, match="objects"):
        memory.empty(3, object)


def test_shared_memory_is_shared():
    def mapping_of(comm):
        x = comm.memory().empty(100_000)
        for line in open("/proc/self/maps"):
            first, end = (int(address, 16) for address in line.split()[0].split("-"))
            if first <= x.ctypes.data < end:
                return line.split()[1]

    assert uvcoll.spawn(2, mapping_of) == ["rw-s"] * 2


X = np.ones(4)
READ_ONLY = np.frombuffer(bytes(32))


@pytest.mark.parametrize("call, message", [
    (lambda comm: comm.all_reduce(X, out=READ_ONLY), "all_reduce: out is read-only"),
    (lambda comm: comm.recv(0, out=b"abc"), "recv: out is read-only"),
    (lambda comm: comm.all_reduce(X, out=[0.0] * 4), "out is a list, which has no memory"),
    (lambda comm: comm.all_reduce(1.0, out=np.float64(0)), "out is a float64, which has no memory"),
    (lambda comm: comm.all_reduce(X, out=X.astype("f4")), "dtype float32, but x has float64"),
    (lambda comm: comm.all_reduce(X, out=X[:3].copy()), "4 elements and out has 3"),
    (lambda comm: comm.all_reduce(X[:3], out=X[1:]), "overlap"),
    (lambda comm: comm.all_reduce(X, out=np.lib.stride_tricks.as_strided(X, strides=[0])),
     "out has a stride of 0"),
    (lambda comm: comm.all_reduce(X.astype(object)), "x has the dtype object"),
    (lambda comm: comm.send(np.zeros(1, [("a", "O")]), 0), "references to objects"),
    (lambda comm: comm.all_gather({}), "references to objects"),
    (lambda comm: comm.all_reduce(X.astype(">f8")), "x has the byte-swapped dtype >f8"),
    (lambda comm: comm.send(np.zeros(1, [("a", ">i4")]), 0), "byte-swapped"),
    (lambda comm: comm.all_reduce([[1], [2, 3]]), "x is a list that NumPy cannot take"),
    (lambda comm: comm.broadcast("text", 0), "x is a str; encode it"),
    (lambda comm: comm.broadcast(None, 0), "x is None"),
    (lambda comm: comm.all_reduce(X.astype("m8[s]")), r"dtype timedelta64\[s\] does not have"),
    (lambda comm: comm.all_reduce(X > 0, "mean"), "mean, which the dtype bool does not have"),
    (lambda comm: comm.all_reduce(1, "mean"), "mean is for floating-point types"),
    (lambda comm: comm.all_reduce(X, "total"), "total.*sum, mean"),
    (lambda comm: comm.all_reduce(X, np.add), "must be a name"),
    (lambda comm: comm.reduce(X, 1), "the root is 1"),
    (lambda comm: comm.send(X, 0, -1), "negative"),
    (lambda comm: comm.reduce_scatter(X, counts=[3]), "counts add up to 3"),
    (lambda comm: comm.reduce_scatter(X, counts=[-4]), "counts has the entry -4"),
    (lambda comm: comm.reduce_scatter(X, counts=[2, 2]), "one for each of 1 ranks"),
    (lambda comm: comm.all_to_all([X, X]), "one for each of 1 ranks"),
    (lambda comm: comm.all_to_all(X, send_counts=[4]), "go together"),
    (lambda comm: comm.all_reduce_many([X, X > 0]), "dtype bool"),
    (lambda comm: comm.all_reduce_many([X], out=[X[:1]]), "1 elements at index 0"),
])
def test_refusals_name_the_cause_and_leave_the_group_usable(call, message):
    with uvcoll.init() as comm:
        with pytest.raises(uvcoll.UsageError, match=message) as refused:
            call(comm)
        assert isinstance(refused.value, ValueError)
        check(comm.all_reduce(X).result(), np.ones(4))


@pytest.mark.parametrize("call, message", [
    (lambda comm: comm.all_reduce(np.ones(2 + comm.rank)), "2 float64.*\n.*3 float64"),
    (lambda comm: comm.all_gather(np.ones(2, [bool, "u1"][comm.rank])), "bool.*\n.*uint8"),
    (lambda comm: comm.all_gather(np.ones((1, 2 + comm.rank))), "which are not rows of"),
    (lambda comm: comm.gather(X, 0, out=np.ones(7)), "out has 7 elements, but the ranks gave 8"),
    (lambda comm: comm.recv(0, out=X) if comm.rank else comm.send(1j, 1), "sent 1 complex"),
])
def test_ranks_that_differ(call, message):
    with pytest.raises(uvcoll.RankError, match=message):
        uvcoll.spawn(2, call)
