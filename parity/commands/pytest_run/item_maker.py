"""Makes the items of the cases that a test module or a test class holds."""

from __future__ import annotations

import unittest
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import pytest

from parity.commands.pytest_run.checker import Checker
from parity.commands.pytest_run.items import ParityItem, empty_test, failing, place_of
from parity.core.model.declarations import Declaration
from parity.core.model.devices import type_of

Holder = pytest.Module | pytest.Class

_IN_A_TEST_CASE = (
    "A unittest.TestCase cannot hold a suite, as its setUp would not reach the cases. Move the "
    "suite to the top level of the module, or into a plain Test class."
)


@dataclass
class _Contents:
    """What has been collected from one module or class so far."""

    templates: list[pytest.Function]
    by_id: dict[int, Declaration] = field(default_factory=dict)
    by_name: dict[str, Declaration] = field(default_factory=dict)


def _templates(holder: Holder) -> list[pytest.Function]:
    """Lets pytest collect an empty test, which gives an item for each set of parameters."""
    test = empty_test("test_case")
    test.__test__ = True  # type: ignore[attr-defined]  # whatever `python_functions` says
    name = "_parity_template"  # by which pytest looks it up
    setattr(holder.obj, name, staticmethod(test) if isinstance(holder, pytest.Class) else test)
    try:
        made = holder.ihook.pytest_pycollect_makeitem(collector=holder, name=name, obj=test)
    except (Exception, pytest.fail.Exception, pytest.skip.Exception):
        # The module parametrizes its tests by an argument, which a case does not take.
        made = []
    finally:
        delattr(holder.obj, name)
    made = made if isinstance(made, list) else [made]
    return [item for item in made if isinstance(item, pytest.Function)] or [
        pytest.Function.from_parent(holder, name=name, callobj=test)
    ]


class ItemMaker:
    def __init__(self, checker: Checker) -> None:
        self._checker = checker
        self._contents: dict[Holder, _Contents] = {}

    def forget(self, holder: Holder) -> None:
        """Ends the collection of a holder, which pytest may then collect afresh."""
        self._contents.pop(holder, None)

    def items(self, holder: Holder, cases: Iterable[Declaration]) -> list[ParityItem]:
        """Returns an item for each device and set of parameters, of each case that has none yet."""
        if not self._checker.devices:
            raise holder.CollectError("--parity-device names no device.")
        if isinstance(holder, pytest.Class) and issubclass(holder.obj, unittest.TestCase):
            raise holder.CollectError(_IN_A_TEST_CASE)
        if holder not in self._contents:
            self._contents[holder] = _Contents(_templates(holder))
        seen, items = self._contents[holder].by_id, []
        for declared in cases:
            if id(declared) not in seen:
                seen[id(declared)] = declared
                items += self._items_of_case(holder, declared)
        return items

    def _items_of_case(self, holder: Holder, declared: Declaration) -> list[ParityItem]:
        items = []
        for device in self._checker.devices:
            if not declared.devices or type_of(device) in declared.devices:
                items += self._items_on(device, holder, declared)
        if not items and declared.source == "user" and not declared.is_dict:
            # It shows as skipped, or the user would never hear of it.
            items = self._items_on(declared.devices[0], holder, declared)
            reason = f"it runs on {', '.join(declared.devices)} only"
            for item in items:
                item.add_marker(pytest.mark.skip(reason=reason))
        return items

    def _items_on(self, device: str, holder: Holder, declared: Declaration) -> list[ParityItem]:
        contents = self._contents[holder]
        name = declared.name if device == "cpu" else f"{declared.name}_{device.replace(':', '_')}"
        if first := contents.by_name.get(name):
            declared = failing(
                declared,
                f"Two cases are named {declared.name}; the other is at {place_of(first)}. "
                "Give one another name, `desc` or `fullname`.",
            )
            name = f"{name}_duplicate_{len(contents.by_name)}"
        contents.by_name[name] = declared
        items = [
            ParityItem.from_parent(
                holder, checker=self._checker, declared=declared, device=device, **_like(each, name)
            )
            for each in contents.templates
        ]
        for item in items:
            self._checker.count(item)
        return items


def _like(template: pytest.Function, name: str) -> dict[str, Any]:
    """Returns the arguments for a test of that name, with the template's fixtures."""
    return {
        "name": name + template.name.removeprefix(template.originalname),
        "originalname": name,
        "callobj": empty_test(name),
        "callspec": getattr(template, "callspec", None),
        "fixtureinfo": template._fixtureinfo,
    }
