"""The calls of torch.distributed, against answers worked out on each rank."""

import functools

import pytest
import torch
import torch.distributed as dist
import uvcoll
import uvcoll.torch
from support import eventually, torch_ranks
from torch.distributed import ReduceOp

WORLD = 3
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def on_ranks(body):
    """Makes a test of a function of a rank."""
    def test():
        torch_ranks(WORLD, body)
    return test


def values(rank, shape=(6, 2), dtype=torch.float32):
    """Small enough that every sum and product is exact."""
    numbers = torch.randint(0, 4, (2, *shape), generator=torch.Generator().manual_seed(rank))
    return (numbers[0] + 1j * numbers[1] if dtype.is_complex else numbers[0]).to(dtype)


def everyones(*how):
    return [values(rank, *how) for rank in range(WORLD)]


def check(got, wanted):
    torch.testing.assert_close(got, wanted, rtol=0, atol=0)


def laid_out(like, layout):
    """A tensor with the values of `like`, and all the memory that it lies in."""
    rows, columns = like.shape
    shape, view = [((rows, columns), lambda whole: whole), ((columns, rows), torch.t),
                   ((rows, columns, 3), lambda whole: whole[..., 1]),
                   ((2 * rows, columns), lambda whole: whole[::2])][layout % 4]
    whole = torch.full(shape, 99, dtype=like.dtype)
    return view(whole).copy_(like), whole


@on_ranks
def test_every_type_and_op(rank):
    ordered = {ReduceOp.MIN: torch.minimum, ReduceOp.MAX: torch.maximum}
    bitwise = {ReduceOp.BAND: torch.bitwise_and, ReduceOp.BOR: torch.bitwise_or,
               ReduceOp.BXOR: torch.bitwise_xor}
    for dtype in (torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.int8,
                  torch.uint8, torch.int16, torch.int32, torch.int64, torch.bool):
        ops = {ReduceOp.SUM: torch.add, ReduceOp.PRODUCT: torch.mul, **ordered,
               **({} if dtype.is_floating_point else bitwise)}
        for op, function in ops.items():
            x = values(rank, (6, 2), dtype)
            dist.all_reduce(x, op)
            check(x, functools.reduce(function, everyones((6, 2), dtype)))


@on_ranks
def test_avg_and_premul_sum(rank):
    x, total = values(rank), sum(everyones())
    for op, wanted in ((ReduceOp.AVG, total / 3), (dist._make_nccl_premul_sum(0.5), total / 2),
                       (dist._make_nccl_premul_sum(torch.tensor([2.0])), total * 2)):
        whole, on_root, (chunk, from_list) = x.clone(), x.clone(), torch.empty(2, 2, 2)
        dist.all_reduce(whole, op)
        dist.reduce(on_root, 1, op)
        dist.reduce_scatter_tensor(chunk, x, op)
        dist.reduce_scatter(from_list, list(x.chunk(WORLD)), op)
        check([whole, on_root], [wanted, wanted if rank == 1 else x])
        check([chunk, from_list], [wanted.chunk(WORLD)[rank]] * 2)
        check(x, values(rank))


@on_ranks
def test_copies_take_any_type(rank):
    def bits(tensor):
        return tensor.view(torch.uint8)

    for dtype in (torch.bool, torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2, torch.uint32,
                  torch.complex64, torch.complex128):
        all_x = everyones((6, 2), dtype)
        x, copy = all_x[rank], all_x[rank].clone()
        joined, swapped, got = (torch.empty(rows, 2, dtype=dtype) for rows in (18, 6, 6))
        dist.broadcast(copy, 2)
        dist.all_gather_into_tensor(joined, x)
        dist.all_to_all_single(swapped, x)
        sent = dist.isend(x, (rank + 1) % WORLD)
        dist.recv(got, (rank - 1) % WORLD)
        sent.wait()
        check([bits(copy), bits(got)], [bits(all_x[2]), bits(all_x[rank - 1])])
        check(bits(joined), torch.cat([bits(part) for part in all_x]))
        check(bits(swapped), torch.cat([bits(part).chunk(WORLD)[rank] for part in all_x]))
    chunk = torch.empty(2, 2, dtype=torch.complex64)
    dist.reduce_scatter_tensor(chunk, values(rank, (6, 2), torch.complex64))
    check(chunk, sum(everyones((6, 2), torch.complex64)).chunk(WORLD)[rank])


@on_ranks
def test_strides_that_differ_by_rank(rank):
    all_x = everyones()
    total, joined, own = sum(all_x), torch.cat(all_x), slice(2 * rank, 2 * rank + 2)
    swapped, untouched = torch.cat([x[own] for x in all_x]), torch.full_like(joined, -1)

    def in_place(call, *more):
        return lambda out, x: call(out.copy_(x), *more)

    def parts(tensor, root=None):
        return list(tensor.chunk(WORLD)) if root in (None, rank) else None

    def exchange(out, x):
        for work in dist.batch_isend_irecv([dist.P2POp(dist.isend, x, (rank + 1) % WORLD),
                                            dist.P2POp(dist.irecv, out, (rank - 1) % WORLD)]):
            work.wait()

    calls = [
        (in_place(dist.all_reduce), total),
        (in_place(dist.broadcast, 1), all_x[1]),
        (in_place(dist.reduce, 1), total if rank == 1 else all_x[rank]),
        (in_place(lambda x: dist.all_reduce_coalesced([x[4:], x[:4]])), total),
        (dist.all_gather_into_tensor, joined),
        (lambda out, x: dist.all_gather(parts(out), x), joined),
        (lambda out, x: dist.gather(x, parts(out, 2), 2), joined if rank == 2 else untouched),
        (dist.reduce_scatter_tensor, total[own]),
        (lambda out, x: dist.reduce_scatter(out, parts(x)), total[own]),
        (lambda out, x: dist.scatter(out, parts(x, 1), 1), all_x[1][own]),
        (dist.all_to_all_single, swapped),
        (lambda out, x: dist.all_to_all(parts(out), parts(x)), swapped),
        (exchange, all_x[rank - 1]),
    ]
    for call, wanted in calls:
        for turn in range(4):
            out, whole = laid_out(torch.full_like(wanted, -1), turn + rank)
            call(out, laid_out(all_x[rank], turn + 2 * rank + 1)[0])
            check(out, wanted)
            assert (whole == 99).sum() == whole.numel() - out.numel()


@on_ranks
def test_inputs_that_lie_in_their_outputs(rank):
    all_x = everyones()
    for places in ([0, 1, 2], [1, 1, 1]):
        x = all_x[rank].clone()
        dist.all_gather_into_tensor(x, x.chunk(WORLD)[places[rank]])
        check(x, torch.cat([part.chunk(WORLD)[place] for part, place in zip(all_x, places)]))
        x = all_x[rank].clone()
        dist.reduce_scatter_tensor(x.chunk(WORLD)[places[rank]], x)
        check(x.chunk(WORLD)[places[rank]], sum(all_x).chunk(WORLD)[rank])
    x = all_x[rank].clone()
    dist.all_to_all_single(x, x)
    check(x, torch.cat([part.chunk(WORLD)[rank] for part in all_x]))


@on_ranks
def test_uneven_and_empty_parts(rank):
    all_x = everyones()
    x, sizes = all_x[rank], [0, 1, 5]
    gathered = [torch.empty(size, 2) for size in sizes]
    dist.all_gather(gathered, x[:sizes[rank]])
    check(gathered, [part[:size] for part, size in zip(all_x, sizes)])
    chunk, swapped = torch.empty(sizes[rank], 2), torch.empty(WORLD * sizes[rank], 2)
    dist.reduce_scatter(chunk, [part.clone() for part in x.split(sizes)])
    check(chunk, sum(all_x).split(sizes)[rank])
    dist.all_to_all_single(swapped, x, [sizes[rank]] * WORLD, sizes)
    check(swapped, torch.cat([part.split(sizes)[rank] for part in all_x]))
    single = torch.tensor(2.0, requires_grad=True)
    dist.all_reduce(torch.empty(0, 3))
    dist.all_reduce(single.detach())
    assert single == 6


@on_ranks
def test_coalesced(rank):
    all_x = everyones()
    x, total = all_x[rank], sum(all_x)
    lists = [[torch.empty(6, 2), torch.empty(2)] for _ in range(WORLD)]
    dist.all_gather_coalesced(lists, [x, x[0]])
    check(lists, [[part, part[0]] for part in all_x])
    joined, chunks = [torch.empty(18, 2), torch.empty(6)], [torch.empty(2, 2), torch.empty(2)]
    with dist._coalescing_manager():
        dist.all_gather_into_tensor(joined[0], x)
        dist.all_gather_into_tensor(joined[1], x[0])
    with dist._coalescing_manager(async_ops=True) as manager:
        dist.reduce_scatter_tensor(chunks[0], x)
        dist.reduce_scatter_tensor(chunks[1], x[:, 0])
    manager.wait()
    check(joined, [torch.cat(all_x), torch.cat([part[0] for part in all_x])])
    check(chunks, [total.chunk(WORLD)[rank], total[:, 0].chunk(WORLD)[rank]])


@on_ranks
def test_objects(rank):
    gathered, told, own = [None] * WORLD, [{"rank": rank}], [None]
    dist.all_gather_object(gathered, "x" * rank)
    dist.broadcast_object_list(told, 1)
    dist.scatter_object_list(own, [1, "two", None], 0)
    assert (gathered, told, own) == (["", "x", "xx"], [{"rank": 1}], [[1, "two", None][rank]])
    dist.gather_object(rank, gathered if rank == 0 else None)
    if rank == 0:
        dist.send_object_list(gathered, 2)
    elif rank == 2:
        assert dist.recv_object_list(gathered, 0) == 0 and gathered == [0, 1, 2]


@on_ranks
def test_receiving_from_any_source(rank):
    if rank != 0:
        return dist.send(torch.full((2,), rank), 0, tag=2**31 - 1)
    sources = set()
    for _ in range(2):
        grid = torch.full((3, 2), -1)
        source = dist.recv(grid[:, 0], tag=2**31 - 1)
        assert grid.tolist() == [[source, -1], [source, -1], [-1, -1]]
        sources.add(source)
    assert sources == {1, 2}


@on_ranks
def test_works_that_are_only_polled_complete(rank):
    got = torch.empty(1_000_000)
    works = [dist.isend(torch.full_like(got, rank), (rank + 1) % WORLD),
             dist.irecv(got, (rank - 1) % WORLD)]
    eventually(lambda: all([work.is_completed() for work in works]))
    check(got, torch.full_like(got, (rank - 1) % WORLD))


@on_ranks
def test_futures(rank):
    def again(future):
        return dist.all_reduce(future.value()[0], async_op=True).get_future().wait()[0]

    for delayed in range(WORLD):
        x = torch.ones(3)
        if rank == delayed:
            dist.recv(torch.empty(1), (rank + 1) % WORLD)
        work = dist.all_reduce(x, async_op=True)
        chained = work.get_future().then(again).then(lambda done: done.value() + 1)
        if rank == (delayed + 1) % WORLD:
            assert not chained.done()
            dist.send(torch.empty(1), delayed)
        check(chained.wait(), torch.full((3,), 10.0))
        assert work.wait() and work.is_completed() and work.result()[0] is x


@on_ranks
def test_a_barrier_shows_that_earlier_calls_are_done(rank):
    parts = [torch.empty(200_000) for _ in range(WORLD)]
    dist.all_gather(parts, torch.full((200_000,), float(rank)), async_op=True)
    dist.barrier()
    assert [part.unique().item() for part in parts] == [0, 1, 2]


@on_ranks
def test_a_call_keeps_the_memory_that_its_tensor_had(rank):
    x = torch.ones(4_000_000)
    if rank != 0:
        dist.recv(torch.empty(1), 0)
    work = dist.all_reduce(x, async_op=True)
    if rank == 0:
        x.data = torch.zeros(1)
        dist.send(x, 1), dist.send(x, 2)
    work.wait()
    assert x.unique() == (3 if rank else 0)


@on_ranks
def test_sparse(rank):
    def of(r, sparse_dimensions):
        return (values(r) * (values(r + 9) < r)).to_sparse(sparse_dimensions)

    for dimensions in (1, 2):
        total = sum(of(r, dimensions).to_dense() for r in range(WORLD))
        for op, wanted in ((ReduceOp.SUM, total), (ReduceOp.AVG, total / 3)):
            x = of(rank, dimensions)
            result = dist.all_reduce(x, op, async_op=True).get_future().wait()[0]
            check([x.to_dense(), result.to_dense()], [wanted] * 2)
            assert x.is_coalesced()
    with pytest.raises(uvcoll.MismatchError, match=r"sparse Float \[\d\]"):
        dist.all_reduce(torch.ones(1 + rank).to_sparse())


@on_ranks
def test_groups_and_meshes(rank):
    pair = dist.new_group([0, 2])
    x = torch.tensor([rank])
    if rank != 1:
        dist.all_reduce(x, group=pair)
        dist.monitored_barrier(pair)
    assert x == [2, 1, 2][rank]
    mesh = dist.init_device_mesh("cpu", (1, WORLD), mesh_dim_names=("one", "all"))
    for name, wanted in (("one", 1), ("all", WORLD)):
        x = torch.ones(1)
        dist.all_reduce(x, group=mesh[name].get_group())
        assert x == wanted and dist.get_backend(mesh[name].get_group()) == "uvcoll"
    part = dist.group.WORLD.split_group([[0, 2], [1]][rank % 2], group_name=f"part{rank % 2}")
    x = torch.tensor([rank])
    part.allreduce(x).wait()
    assert x == [2, 1, 2][rank]


def test_beside_nccl(monkeypatch):
    def rank(_):
        x = torch.ones(1)
        dist.all_reduce(x)
        dist.barrier()
        dist.monitored_barrier()
        return x.item(), dist.group.WORLD._get_backend(torch.device("cpu")).name()

    # This PyTorch has no NCCL, so Gloo answers to its name.
    backend = "cpu:uvcoll,cuda:nccl"
    if hasattr(dist.Backend, "_ensure_backend_registered"):
        monkeypatch.setitem(dist.Backend._plugins, "NCCL",
                            dist.Backend._BackendPlugin(dist.ProcessGroupGloo, False))
    else:
        backend = "cpu:uvcoll,cuda:gloo"
    assert torch_ranks(2, rank, backend) == [(2, "uvcoll")] * 2


@on_ranks
def test_calls_show_in_the_profiler(rank):
    with torch.profiler.profile(record_shapes=True) as profile:
        dist.all_reduce(torch.ones(5, 7))
        dist.all_gather_into_tensor(torch.empty(WORLD), torch.ones(1), async_op=True).wait()
    shapes = {event.name: event.input_shapes for event in profile.events()}
    assert shapes["uvcoll:all_reduce"] == [[5, 7]] and "uvcoll:all_gather" in shapes


@on_ranks
def test_shared_memory(rank):
    x = uvcoll.torch.empty((20_000, 2), dtype=torch.int32).fill_(rank)
    dist.all_reduce(x)
    dist.destroy_process_group()
    check(x, torch.full((20_000, 2), 3, dtype=torch.int32))
    mappings = (line.split() for line in open("/proc/self/maps"))
    assert [rights for span, rights, *_ in mappings
            if x.data_ptr() in range(*(int(end, 16) for end in span.split("-")))] == ["rw-s"]


def test_tensors_in_the_numpy_api():
    def rank(comm):
        for dtype in (torch.float32, torch.bfloat16):
            grid = torch.ones(3, 2, dtype=dtype)
            comm.all_reduce(grid[:, 0], out=grid[:, 1]).result()
            assert grid.tolist() == [[1, 2]] * 3
        for tensor, message in ((torch.ones(1, requires_grad=True), "detach"),
                                (torch.tensor([1j]).conj().imag, "negative view")):
            with pytest.raises(uvcoll.UsageError, match=message):
                comm.all_reduce(tensor)

    uvcoll.spawn(2, rank)


@on_ranks
def test_refusals_name_the_cause_and_leave_the_group_usable(rank):
    x, three = torch.ones(3), torch.ones(3, dtype=torch.complex64)
    untouched, average = torch.zeros(1), dist.ReduceScatterOptions()
    average.reduceOp = ReduceOp.AVG
    for call, message in [
        (lambda: dist.all_reduce(three, ReduceOp.MIN), "complex"),
        (lambda: dist.reduce_scatter_tensor(three[:1].clone(), three, ReduceOp.MIN), "complex"),
        (lambda: dist.all_reduce(x, ReduceOp.BAND), "bit_and is for integers"),
        (lambda: dist.all_reduce(x.long(), ReduceOp.AVG), "floating-point"),
        (lambda: dist.all_reduce(x.bool(), ReduceOp.AVG), "Bool have no mean"),
        (lambda: dist.all_reduce(x.long(), dist._make_nccl_premul_sum(0.5)), "floating-point"),
        (lambda: dist.all_reduce(x.to(torch.float8_e5m2)), "Float8_e5m2 have no sum"),
        (lambda: dist.all_reduce(x.expand(2, 3)), "expanded"),
        (lambda: dist.all_reduce(x.to_sparse(), ReduceOp.MAX), "only SUM"),
        (lambda: dist.all_gather_into_tensor(torch.ones(8), x), "8 elements"),
        (lambda: dist.all_gather_into_tensor(torch.ones(9).double(), x), "Double and another"),
        (lambda: dist.all_gather([x, x], x), "one for each of 3 ranks"),
        (lambda: dist.all_to_all_single(torch.ones(4), torch.ones(4)), "4 rows cannot be split"),
        (lambda: dist.group.WORLD.reduce_scatter_tensor_coalesced(
            [untouched, torch.ones(1).long()], [x, x.long()], average), "floating-point"),
        (lambda: dist.group.WORLD.broadcast(x, 3), "the root is 3"),
        (lambda: dist.isend(x, (rank + 1) % WORLD, tag=-1), "negative"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    dist.all_reduce(x)
    check([x, untouched], [torch.full((3,), 3.0), torch.zeros(1)])
