"""Sees whether a port in Python calls a function of a pybind11 extension."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

import torch

from parity.core.system.callers import is_users_file


def _is_of_an_extension(function: Any) -> bool:
    holder = type(getattr(function, "__self__", None)).__name__
    is_of_torch = (function.__module__ or "").partition(".")[0] == "torch"
    return holder.startswith(("PyCapsule", "pybind11")) and not is_of_torch


@contextmanager
def extension_calls(is_wanted: bool) -> Iterator[list[Any]]:
    """Lists those that are called meanwhile, unless an `autograd.Function` stands around them."""
    called = []

    def watch(frame: FrameType, event: str, function: Any) -> None:
        is_call = event == "c_call" and is_users_file(frame.f_code.co_filename)
        if is_call and _is_of_an_extension(function) and torch.is_grad_enabled():
            called.append(function)

    earlier = sys.getprofile()
    sys.setprofile(watch if is_wanted else earlier)
    try:
        yield called
    finally:
        sys.setprofile(earlier)
