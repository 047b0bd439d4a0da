from datetime import timedelta

from torch._C._distributed_c10d import Backend, Store

def create(store: Store, rank: int, world: int, timeout: timedelta, /) -> Backend: ...
