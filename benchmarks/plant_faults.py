"""A pytest plugin that points the suite at other headers, or wraps modules in faulty subclasses."""

import os
from dataclasses import replace
from pathlib import Path

from benchmarks.faults import MODULE_FAULTS
from parity.core.model.case import Entry
from parity.core.system.toolchain import Toolchain
from parity.libtorch.apis.nn import adapter
from parity.libtorch.codegen.adapters import adapter_entry
from parity.libtorch.surface.api import CppApi

_SUBCLASS = """
  using Base = torch::nn::{module}Impl;
  using Options = {options};
  using torch::Tensor;
  struct Faulty : Base {{ {members} }};
"""


def _wrapping_entry(api: CppApi) -> Entry:
    entry = adapter_entry(api)
    fault = next((fault for fault in MODULE_FAULTS if fault.module == api.name), None)
    if not fault:
        return entry
    options = api.options.type if api.options else "void"
    subclass = _SUBCLASS.format(module=api.name, options=options, members=fault.members)
    symbol = f"{entry.symbol}_faulty"
    code = entry.code.replace(f"torch::nn::{api.name}Impl", "Faulty")
    return Entry(symbol, code.replace(f"{entry.symbol}) {{\n", f"{symbol}) {{{subclass}"))


if headers := os.environ.get("FAULTY_HEADERS"):
    _toolchain = replace(Toolchain.from_environment(), torch_include=Path(headers))
    Toolchain.from_environment = lambda: _toolchain
else:
    adapter.adapter_entry = _wrapping_entry
