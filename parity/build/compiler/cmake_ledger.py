"""Remembers what each product of a user's CMake build was made from.

make and ninja build a product again only if an input has a newer date. They miss an older file that
is moved into place, and a link that now leads elsewhere.
"""

from __future__ import annotations

import json
from contextlib import suppress
from functools import cache
from pathlib import Path

from parity.build.compiler.cache import key_of
from parity.build.compiler.cmake_rules import Rules
from parity.build.compiler.stamps import ChangeTimes, stamp_of


def _signatures(rules: Rules) -> dict[str, str]:
    stamp = cache(stamp_of)
    return {
        product: key_of("\n".join(f"{path} {stamp(path)}" for path in sorted(inputs)))
        for product, inputs in rules.items()
        if Path(product).is_file()
    }


class TargetLedger:
    def __init__(self, file: Path, build_folder: Path) -> None:
        self._file = file
        self._build_folder = build_folder
        # The stamp of each product, and the signature of its inputs.
        self._entries: dict[str, list[str]] = {}
        with suppress(OSError, ValueError):
            self._entries = json.loads(file.read_bytes())

    def _has_entry(self, product: str) -> bool:
        return product in self._entries and self._entries[product][0] == stamp_of(product)

    def knows(self, rules: Rules) -> bool:
        """Tells whether every product is still the one that was recorded."""
        return all(self._has_entry(product) for product in rules if Path(product).is_file())

    def stale(self, rules: Rules) -> list[str]:
        """Returns the products with an input that has changed since they were made."""
        changed = ChangeTimes(self._file)
        stale = []
        for product, signature in _signatures(rules).items():
            if self._has_entry(product):
                is_stale = self._entries[product][1] != signature
            else:  # the user has built it
                made = Path(product).stat().st_mtime_ns
                is_stale = any(changed.of(path) > made for path in rules[product])
            if is_stale:
                stale.append(product)
        return stale

    def record(self, rules: Rules, started_ns: int) -> None:
        """Records the products of a build. One whose source changed meanwhile stays stale."""
        changed = ChangeTimes(self._file)
        inputs = {path for paths in rules.values() for path in paths} - rules.keys()
        sources = (path for path in inputs if not path.startswith(f"{self._build_folder}/"))
        edited = {path for path in sources if changed.of(path) >= started_ns}
        for product, signature in _signatures(rules).items():
            is_sure = edited.isdisjoint(rules[product])
            self._entries[product] = [stamp_of(product), signature if is_sure else ""]
        current = {name: entry for name, entry in self._entries.items() if self._has_entry(name)}
        self._file.write_text(json.dumps(current))
