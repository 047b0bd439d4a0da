"""Prints CMake code that describes the PyTorch of this Python, if it has one."""

import torch
import torch.distributed
from torch.utils import cpp_extension

settings = {
    "torch_version": torch.__version__,
    "torch_has_distributed": torch.distributed.is_available(),
    "torch_includes": ";".join(cpp_extension.include_paths()),
    "torch_library_directories": ";".join(cpp_extension.library_paths()),
}
for name, value in settings.items():
    print(f"set({name} [==[{value}]==])")
