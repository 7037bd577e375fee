"""The containers and Module itself, under sequences of operations."""

from __future__ import annotations

import inspect
from functools import partial
from typing import Any

import torch
from torch import nn

from parity.core.model.calls import Call, Choose, Sample
from parity.libtorch.apis.driver import Definitions
from parity.libtorch.apis.nn.container_calls import Holding
from parity.libtorch.apis.scripted import Scripted

_COMMON = "train to count_parameters sgd_step save load"
_OF_MODULE = "register_parameter register_buffer replace_module remove_module apply count_modules"
# The first of each fills the container.
CALLS = {
    "Sequential": f"append extend add_module get forward clone {_COMMON} {_OF_MODULE}",
    "ModuleList": f"append extend insert get clone {_COMMON} {_OF_MODULE}",
    "ParameterList": f"append extend get clone {_COMMON}",
    "ModuleDict": f"update pop clear get contains clone {_COMMON} {_OF_MODULE}",
    "ParameterDict": f"set update pop clear get contains clone {_COMMON}",
    "Module": "add_module clone_item convert_item load_item move_item clone_subclass "
    f"{_COMMON} {_OF_MODULE}",
}
_CHANGES_OF_A_TARGET = {"to", "sgd_step", "replace_module", "remove_module", "append", "pop", "set"}
_POOLS: dict[str, list[Any]] = {
    "item": [1, 2, 3, 5, 6, 8, 0],
    "key": [*"abcd" * 9, "", "a.b", "0", "1", "train", "in"],
    "index": [0, 1, 0, 1, 2, 5],
    "mode": [False, True],
    "dtype": [*[torch.float32, torch.float64] * 4, torch.int64],
    "width": [1, 1, 2],
    "like": [torch.zeros(1)],
    "then_draw": [False, True],
    "child": ["Linear", "Module"],
}


class Container(Scripted):
    def __init__(self, label: str, kind: type[nn.Module]) -> None:
        self.label, name = label, kind.__name__
        self.driver = partial(Holding, kind)
        self.methods = {call: getattr(Holding, call) for call in CALLS[name].split()}
        tags = [name]
        if name.endswith("Dict"):
            tags.append("keyed")
        if "Parameter" in name:
            tags.append("tensors")
        cpp_type = label if name == "Module" else f"{label}Impl"
        self.definitions = Definitions(Holding, {"type": cpp_type}, tags)
        self.entry = self.definitions.entry(label, self.methods)

    def draw(self, choose: Choose) -> Sample:
        calls, keys = [name for name in self.methods if name not in ("save", "load")], []

        def drawn(method: str) -> tuple[str, Call]:
            names = list(inspect.signature(self.methods[method]).parameters)[1:]
            if method == "get":
                names = ["key" if "contains" in calls else "index"]
            values = {name: choose(_POOLS[name]) for name in names}
            if "key" in values and "item" in values and method != "replace_module":
                keys.append(values["key"])
            elif "key" in values:
                values["key"] = choose([*keys * 4, values["key"]])
            elif method == "append":
                keys.append(str(len(keys)))
            return method, Call((), values)

        script = [drawn(calls[0]) for _ in range(choose([2, 1, 2, 3, 0]))]
        if choose([False, False, True]):  # a checkpoint, and a target that has changed since
            script += [drawn("to") for _ in range(choose([0, 0, 1]))]
            changes = [name for name in calls if name in _CHANGES_OF_A_TARGET]
            script += [("save", Call()), drawn(choose(changes)), ("load", Call())]
        else:
            script += [drawn(choose(calls)) for _ in range(choose([1, 2, 3]))]
        return Sample(None, Call(), tuple(script))
