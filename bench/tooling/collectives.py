"""The collectives that the contenders know."""

# How often (p-1)/p of the array crosses the busiest link, or 0 if all of it does, once.
_RING_PASSES = {
    "all_reduce": 2,
    "reduce_scatter": 1,
    "all_gather": 1,
    "broadcast": 0,
    "barrier": 0,
    "reduce": 0,
    "gather": 1,
    "scatter": 1,
    "all_to_all": 1,
    "exclusive_scan": 0,
    "sendrecv": 0,
    "all_reduce_many": 2,
    "all_reduce_custom": 2,
    "split": 0,
}

COLLECTIVES = tuple(_RING_PASSES)


def bus_bandwidth(collective: str, ranks: int, size: int, time_us: float) -> float:
    """In GB/s, as nccl-tests defines it."""
    passes = _RING_PASSES[collective]
    factor = passes * (ranks - 1) / ranks if passes else 1.0
    return factor * size / time_us / 1e3
