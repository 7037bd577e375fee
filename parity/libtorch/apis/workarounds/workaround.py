"""One workaround. The text that users are shown is the very text that the suite compiles."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from string import Template
from textwrap import dedent
from typing import Any

import torch


@dataclass(frozen=True)
class Workaround:
    ids: tuple[str, ...]
    text: str
    code: str
    python: Callable[..., Any]  # whose defaults are its input
    around: str  # the body of the same function in C++, with `$code` in it
    plain: str  # in the place of the code, it shows the difference
    normalize: Callable[[Any], Any] | None

    @property
    def arguments(self) -> tuple[torch.Tensor, ...]:
        return tuple(each.default for each in inspect.signature(self.python).parameters.values())

    def cpp(self, is_avoided: bool = True) -> str:
        names = inspect.signature(self.python).parameters
        body = Template(self.around).substitute(code=self.code if is_avoided else self.plain)
        parameters = ", ".join(f"torch::Tensor {name}" for name in names)
        return f"[]({parameters}) {{\nusing namespace torch;\n{body}\n}}"


def workaround(
    *ids: str,
    code: str,
    around: str,
    plain: str = "",
    normalize: Callable[[Any], Any] | None = None,
) -> Callable[[Callable[..., Any]], Workaround]:
    """Makes a workaround of its Python original, whose docstring tells users what to do."""

    def define(python: Callable[..., Any]) -> Workaround:
        text = " ".join((python.__doc__ or "").split())
        return Workaround(
            ids, text, dedent(code).strip(), python, dedent(around).strip(), plain, normalize
        )

    return define


def sample(*sizes: int) -> torch.Tensor:
    return torch.randn(sizes, generator=torch.Generator().manual_seed(sum(sizes)))
