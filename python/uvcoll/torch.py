"""Importing this registers the backend "uvcoll" with torch.distributed.

    import uvcoll.torch
    torch.distributed.init_process_group("uvcoll")
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from ._build import OLDEST_TORCH, TORCH_VERSION
from ._exit import ExitHooks

_REBUILD = (
    "build uvcoll again in this environment, from its checkout, sdist or git URL:\n"
    "    pip install scikit-build-core nanobind numpy\n"
    "    pip install --force-reinstall --no-deps --no-cache-dir --no-build-isolation SOURCE"
)

try:
    import torch
    import torch.distributed as dist
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    raise ModuleNotFoundError(
        f"uvcoll.torch needs PyTorch {TORCH_VERSION}; install it" if TORCH_VERSION else
        f"uvcoll.torch needs PyTorch {OLDEST_TORCH} or later; install it, and then {_REBUILD}",
        name="torch",
    ) from None

if TYPE_CHECKING:
    from torch._C._distributed_c10d import Backend, _DistributedBackendOptions

__all__ = ["empty", "register"]


def _release(version: str) -> list[int]:
    return [int(part) for part in version.split(".")[:2]]


def _check_build() -> None:
    """PyTorch has no stable ABI, so the backend for another version may just crash."""
    found = torch.__version__
    if _release(found) < _release(OLDEST_TORCH):
        raise ImportError(
            f"uvcoll.torch needs PyTorch {OLDEST_TORCH} or later, and this is {found}; "
            f"upgrade it, and then {_REBUILD}"
        )
    if not dist.is_available():
        raise ImportError(f"uvcoll.torch needs torch.distributed, which this PyTorch {found} lacks")
    if str(found) != TORCH_VERSION:
        built = f"against PyTorch {TORCH_VERSION}" if TORCH_VERSION else "without PyTorch"
        raise ImportError(f"uvcoll was built {built}, and this is PyTorch {found}; {_REBUILD}")


_check_build()
try:
    from torch.distributed import distributed_c10d as c10d

    from . import _torch
except ImportError as error:
    raise ImportError(
        f"uvcoll's backend does not fit this build of PyTorch {TORCH_VERSION} ({error}); {_REBUILD}"
    ) from error


_exit_hooks = ExitHooks(_torch.stop_callbacks, _torch.leave_jobs)


def _create(group: _DistributedBackendOptions, options_of_other_backends: object) -> Backend:
    _exit_hooks.before_joining()
    return _torch.create(group)


def _admit_to_monitored_barrier() -> None:
    """Before PyTorch 2.14, that function refuses every backend that is not called "gloo"."""
    original = c10d.monitored_barrier

    @functools.wraps(original)
    def monitored_barrier(
        group: dist.ProcessGroup | None = None,
        timeout: timedelta | float | None = None,
        wait_all_ranks: bool = False,
    ) -> None:
        if c10d._rank_not_in_group(group) or "cpu:uvcoll" not in dist.get_backend_config(group):
            return original(group, timeout, wait_all_ranks)
        if timeout is None:
            timeout = dist.constants.default_pg_timeout
        elif not isinstance(timeout, timedelta):
            timeout = timedelta(seconds=timeout)
        chosen: Any = group or c10d._get_default_group()
        chosen.monitored_barrier(timeout, wait_all_ranks)

    dist.monitored_barrier = c10d.monitored_barrier = monitored_barrier


def register() -> None:
    """Registers the backend, as importing this module has. It is PyTorch's entry point."""
    if "uvcoll" not in dist.Backend.backend_list:
        dist.Backend.register_backend("uvcoll", _create, extended_api=True, devices=["cpu"])
        if _release(TORCH_VERSION) < [2, 14]:
            _admit_to_monitored_barrier()


def empty(
    shape: int | Sequence[int],
    *,
    dtype: torch.dtype | None = None,
    group: dist.ProcessGroup | None = None,
) -> torch.Tensor:
    """As `torch.empty`, in memory that the group's other ranks on this host read where it lies."""
    sizes = [shape] if isinstance(shape, int) else list(shape)
    cpu = torch.device("cpu")
    backend = (group or c10d._get_default_group())._get_backend(cpu)
    dtype = dtype or torch.get_default_dtype()
    return backend.allocate_tensor(math.prod(sizes), dtype=dtype, device=cpu).view(sizes)


register()
