"""Makes torch know the stand-in device, whose library is built from cpp/stand_in/."""

from __future__ import annotations

import ctypes
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torch.utils.backend_registration import rename_privateuse1_backend

from parity.core.model.devices import STAND_IN
from parity.engine.sides.as_cuda import alias_cuda

library_path = ""  # once this process has loaded it


class _DeviceModule:
    """What torch expects of `torch.stand_in`, as of `torch.cuda`."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library
        self._count: int = library.stand_in_register()
        library.stand_in_is_visible.restype = ctypes.c_bool

    def is_available(self) -> bool:
        return bool(self._library.stand_in_is_visible())

    def is_initialized(self) -> bool:
        return True

    def _lazy_init(self) -> None:
        """Without it, torch 2.11 never counts the device as open, and never waits for it."""

    def _is_in_bad_fork(self) -> bool:
        return False  # torch asks only before seeding, which works in any fork

    def device_count(self) -> int:
        return self._count if self.is_available() else 0

    def current_device(self) -> int:
        return torch.accelerator.current_device_index()

    def synchronize(self, device: Any = None) -> None:
        torch.accelerator.synchronize(device)

    def get_amp_supported_dtype(self) -> list[torch.dtype]:
        return [torch.float16, torch.bfloat16]

    def _index(self, device: Any) -> int:
        index = device if device is None or isinstance(device, int) else torch.device(device).index
        if index is not None and index >= self._count:
            raise RuntimeError(f"There is no device {device}.")
        return -1 if index is None else index

    def manual_seed(self, seed: int, index: int = -1) -> None:
        self._library.stand_in_seed(index, ctypes.c_uint64(seed))

    def manual_seed_all(self, seed: int) -> None:
        for index in range(self._count):
            self.manual_seed(seed, index)

    def get_rng_state(self, device: Any = None) -> torch.Tensor:
        state = torch.default_generator.get_state()
        self._library.stand_in_get_state(self._index(device), ctypes.c_void_p(state.data_ptr()))
        return state

    def set_rng_state(self, state: torch.Tensor, device: Any = None) -> None:
        valid = torch.Generator().set_state(state).get_state()
        self._library.stand_in_set_state(self._index(device), ctypes.c_void_p(valid.data_ptr()))


def _open_device(*_: object) -> None:
    """On a machine with a GPU, each step of an optimizer does so, even for CPU tensors."""
    torch.accelerator.current_stream()


def register_plug_in(path: str, name: str) -> ctypes.CDLL:
    """The device as a plug-in that has only what torch demands."""
    library = ctypes.CDLL(path)
    rename_privateuse1_backend(name)
    torch._register_device_module(name, _DeviceModule(library))
    register_optimizer_step_pre_hook(_open_device)
    return library


def register(path: str) -> None:
    global library_path
    library = register_plug_in(path, STAND_IN)
    library.stand_in_allow_set_data()
    library.stand_in_answer_to_cuda.restype = ctypes.c_bool
    alias_cuda(makes_tensors=library.stand_in_answer_to_cuda())
    library_path = path
