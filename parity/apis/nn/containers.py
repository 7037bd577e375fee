"""The containers and Module itself, under sequences of operations.

cpp/include/parity/containers.h is the twin.
"""

from __future__ import annotations

import copy
import inspect
from functools import partial
from typing import Any

import torch
from torch import nn

from parity.apis.scripted import Scripted, methods_of
from parity.codegen.scripts import driven_entry
from parity.model.calls import Call, Choose, Sample

_COMMON = "train to count_parameters sgd_step save load"
_OF_MODULE = "register_parameter register_buffer replace_module remove_module apply count_modules"
# The first of each fills the container.
CALLS = {
    "Sequential": f"append extend add_module get forward clone {_COMMON} {_OF_MODULE}",
    "ModuleList": f"append extend insert get clone {_COMMON} {_OF_MODULE}",
    "ParameterList": f"append extend get clone {_COMMON}",
    "ModuleDict": f"update pop clear get contains clone {_COMMON} {_OF_MODULE}",
    "ParameterDict": f"set update pop clear get contains clone {_COMMON}",
    "Module": f"add_module clone_item convert_item load_item clone_subclass {_COMMON} {_OF_MODULE}",
}
_CHANGES_OF_A_TARGET = {"to", "sgd_step", "replace_module", "remove_module", "append", "pop", "set"}
_POOLS: dict[str, list[Any]] = {
    "item": [1, 2, 3, 5, 6, 8, 0],
    "key": [*"abcd" * 9, "", "a.b", "0", "1", "train", "in"],
    "index": [0, 1, 0, 1, 2, 5],
    "mode": [False, True],
    "dtype": [*[torch.float32, torch.float64] * 4, torch.int64],
    "width": [1, 1, 2],
    "then_draw": [False, True],
    "child": ["Linear", "Module"],
}


def _number(item: Any) -> float:
    return float((item if isinstance(item, torch.Tensor) else item.bias).item())


class Holding:
    """Items are known by number, and one number always gives the same object. Item 0 is frozen."""

    def __init__(self, kind: type[nn.Module]) -> None:
        self._container: Any = kind()
        self._layers: dict[int, nn.Linear] = {}
        self._checkpoint: dict[str, Any] | None = None

    def _layer(self, item: int) -> nn.Linear:
        if item not in self._layers:
            layer = self._layers[item] = nn.Linear(1, 1).requires_grad_(bool(item))
            nn.init.constant_(layer.weight, 0.5)
            nn.init.constant_(layer.bias, item)
        return self._layers[item]

    def _made(self, item: int) -> Any:
        holds_tensors = isinstance(self._container, nn.ParameterList | nn.ParameterDict)
        return self._layer(item).bias if holds_tensors else self._layer(item)

    def _after(self, _: object = None) -> dict[str, Any]:
        container = self._container
        if hasattr(container, "keys"):
            items: list[Any] = [(key, _number(item)) for key, item in container.items()]
        else:
            items = list(map(_number, container)) if hasattr(container, "__len__") else []
        parameters = container.named_parameters(remove_duplicate=False)
        tensors = [*parameters, *container.named_buffers(remove_duplicate=False)]
        identities = list(dict.fromkeys(tensor.data_ptr() for _, tensor in tensors))
        return {
            "items": items,
            "children": [(name, _number(child)) for name, child in container._modules.items()],
            "tensors": [
                (name, t.requires_grad, t.detach().clone(), identities.index(t.data_ptr()))
                for name, t in tensors
            ],
            "training": container.training,
        }

    def append(self, item: int) -> Any:
        return self._after(self._container.append(self._made(item)))

    def extend(self, item: int) -> Any:
        return self._after(self._container.extend([self._made(item), self._made(item + 1)]))

    def insert(self, index: int, item: int) -> Any:
        return self._after(self._container.insert(index, self._made(item)))

    def add_module(self, key: str, item: int) -> Any:
        return self._after(self._container.add_module(key, self._made(item)))

    def replace_module(self, key: str, item: int) -> Any:
        self._container.get_submodule(key or ".")
        return self.add_module(key, item)

    def remove_module(self, key: str) -> Any:
        return self._after(self._container._modules.pop(key))

    def register_parameter(self, key: str, item: int) -> Any:
        return self._after(self._container.register_parameter(key, self._layer(item).bias))

    def register_buffer(self, key: str, item: int, dtype: torch.dtype) -> Any:
        return self._after(
            self._container.register_buffer(key, torch.full((1,), item, dtype=dtype))
        )

    def set(self, key: str, item: int) -> Any:
        self._container[key] = self._made(item)
        return self._after()

    def update(self, key: str, item: int) -> Any:
        return self._after(self._container.update([(key, self._made(item))]))

    def pop(self, key: str) -> Any:
        return self._after(self._container.pop(key))

    def clear(self) -> Any:
        return self._after(self._container.clear())

    def clone(self) -> Any:
        self._container = copy.deepcopy(self._container)
        return self._after()

    def train(self, mode: bool) -> Any:
        return self._after(self._container.train(mode))

    def to(self, dtype: torch.dtype) -> Any:
        return self._after(self._container.to(dtype))

    def sgd_step(self) -> Any:
        parameters = list(self._container.parameters())
        for parameter in parameters:
            parameter.grad = torch.ones_like(parameter)
        return self._after(torch.optim.SGD([{"params": parameters}], 0.125).step())

    def save(self) -> Any:
        self._checkpoint = copy.deepcopy(self._container.state_dict())
        return self._after()

    def load(self) -> Any:
        if self._checkpoint is None:
            raise RuntimeError("nothing was saved")
        return self._after(self._container.load_state_dict(self._checkpoint))

    def count_modules(self) -> dict[str, int]:
        listings = {"modules": self._container.modules(), "children": self._container.children()}
        return {name: len(list(listing)) for name, listing in listings.items()}

    def count_parameters(self) -> int:
        return len(list(self._container.parameters()))

    def apply(self) -> list[bool]:
        """For each module in the order of the visits, whether it is the container."""
        visited: list[nn.Module] = []
        self._container.apply(visited.append)
        return [module is self._container for module in visited]

    def convert_item(self, dtype: torch.dtype) -> torch.Tensor | None:
        """The gradient of a layer after its conversion."""
        converted = nn.Linear(1, 1)
        converted.weight.grad = torch.ones(1, 1)
        return converted.to(dtype).weight.grad

    def load_item(self, width: int) -> torch.Tensor:
        """The weight of a layer of width 1 after it has loaded one of this width."""
        saved, loading = nn.Linear(width, 1), nn.Linear(1, 1)
        nn.init.constant_(saved.weight, 2)
        loading.load_state_dict(saved.state_dict())
        return loading.weight.detach()

    def clone_item(self, item: int, then_draw: bool = False) -> dict[str, Any]:
        original = self._layer(item)
        torch.default_generator.manual_seed(0)
        seen = {"requires_grad": copy.deepcopy(original).weight.requires_grad}
        return seen | ({"next_draw": torch.rand(1)} if then_draw else {})

    def clone_subclass(self, child: str) -> torch.Tensor:
        """The weight in the copy of a user's module, whose child is a Linear or a bare Module."""
        original = nn.Module()
        original.child = nn.Linear(1, 1) if child == "Linear" else nn.Module()
        original.child.weight = nn.Parameter(torch.full((1, 1), 7.0))
        return next(copy.deepcopy(original).parameters()).detach()

    def forward(self) -> Any:
        return self._container(torch.ones(1)).detach()

    def get(self, index: int | None = None, key: str | None = None) -> float:
        return _number(self._container[index if key is None else key])

    def contains(self, key: str) -> bool:
        return key in self._container


class Container(Scripted):
    def __init__(self, label: str, kind: type[nn.Module]) -> None:
        self.label, name = label, kind.__name__
        self.entry = driven_entry(label, "run_container", label + "Impl" * (name != "Module"))
        self.driver = partial(Holding, kind)
        self.methods = methods_of(Holding, CALLS[name])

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
