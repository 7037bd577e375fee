"""What an audit returns."""

from __future__ import annotations

import textwrap
from collections import defaultdict
from dataclasses import dataclass

from parity.core.model.result import SEVERITIES, Severity
from parity.libtorch.traps.entries import entries

_WIDTH = 120


@dataclass(frozen=True)
class Trap:
    """A place in a model at which libtorch differs from Python, or lacks something."""

    layer: str
    api: str
    cause: str | None  # the id of a known difference; None for what C++ lacks
    workaround: str
    severity: Severity
    text: str

    @classmethod
    def known(cls, layer: str, api: str, cause: str) -> Trap:
        entry = entries()[cause]
        return cls(layer, api, cause, entry.workaround, entry.cause.severity, entry.cause.text)


class Traps(list[Trap]):
    """Prints as a table, in which the layers with the same trap share a row."""

    def __repr__(self) -> str:
        if not self:
            return "Nothing that this run called is known to differ in libtorch, or to be absent."
        layers = defaultdict(list)
        for each in sorted(self, key=lambda each: SEVERITIES.index(each.severity)):
            text = f"{each.cause}: {each.text}" if each.cause else f"{each.text} {each.workaround}"
            layers[each.severity, each.api, text].append(each.layer or "(the model)")
        rows = [("severity", "API", "layer", "")]
        for (severity, api, text), (first, *more) in layers.items():
            rows.append((severity, api, f"{first} and {len(more)} more" if more else first, text))
        width, lines = max(len(row[1]) for row in rows), []
        for level, api, layer, text in rows:
            lines.append(f"{level:<10}{api:<{width}}  {layer}")
            lines += textwrap.wrap(
                text, _WIDTH, initial_indent=" " * 12, subsequent_indent=" " * 12
            )
        if any(trap.cause for trap in self):
            lines.append("`torch-parity explain ID` gives the workaround.")
        return "\n".join(lines)
