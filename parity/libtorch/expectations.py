"""Decides whether a result is what was expected, and so whether its test passes."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from parity.core.model.declarations import Declaration
from parity.core.model.devices import STAND_IN, type_of
from parity.core.model.result import FAILURES, GONE, Cause, Difference, Result
from parity.libtorch.known import KnownDifference, assumed_torch

_BASE = "torch::nn::Module"


@dataclass(frozen=True)
class Verdict:
    outcome: Literal["pass", "fail", "xfail", "skip"]
    reason: str = ""


class Expectation:
    """Of one case. `row_says_no` is true only under --parity-tracker."""

    def __init__(
        self,
        declared: Declaration,
        known: Sequence[KnownDifference],
        row_says_no: bool,
        device: str = "cpu",
    ) -> None:
        known = [entry for entry in known if entry.holds_on(device)]
        self.declared = declared
        self._row_says_no = row_says_no
        self._is_bundled = declared.source != "user"
        name = declared.name if declared.is_dict else None
        applicable = self._is_bundled or not declared.is_dict
        self._known = [
            entry for entry in known if applicable and entry.applies_to(declared.api, name)
        ]
        is_module = re.fullmatch(r"torch::nn::\w+", declared.api) and not declared.is_dict
        self._inherited = [entry for entry in known if is_module and entry.applies_to(_BASE, None)]

    @property
    def may_crash(self) -> bool:
        return any(entry.cause.kind == "crash" or entry.any_form for entry in self._known)

    def explain(self, difference: Difference, arguments: Mapping[str, Any]) -> Cause | None:
        given = None if self.declared.is_dict else {"api": self.declared.api, **arguments}
        for entry in [*self._known, *self._inherited]:
            if entry.covers(difference, given):
                return replace(
                    entry.cause, is_inherited=self._is_bundled and entry not in self._known
                )
        return None

    def verdict(self, result: Result) -> Verdict:
        declared = self.declared
        if result.is_unusable:
            return Verdict("fail")
        if declared.source == "self_check":
            return self._self_check(result)
        if result.status == "unproven" and result.waivable:
            return Verdict("fail")
        if (
            result.status in ("agree", "unproven")
            and declared.xfail
            and not (self._is_bundled and assumed_torch())
        ):
            reason = f"It was expected to fail ({declared.xfail}), but the two sides agree."
            return Verdict("fail", f"{reason} Remove the expectation.")
        if self._is_bundled and (verdict := self._by_known_differences(result)):
            return verdict
        if result.status in ("agree", "unproven"):
            return Verdict("pass")
        if declared.xfail:
            return Verdict("xfail", declared.xfail)
        if self._row_says_no:
            return Verdict("xfail", f"the tracker says No for {declared.api}")
        return Verdict("fail")

    def _self_check(self, result: Result) -> Verdict:
        planted, found = self.declared.planted, {item.aspect for item in result.differences}
        if missed := sorted(planted - found):
            reason = f"a twin that is wrong on purpose passed in {', '.join(missed)}"
        elif result.status != ("differ" if planted else "agree"):
            reason = "a sample that is known to be right failed"
        else:
            return Verdict("pass")
        return Verdict("fail", f"The harness is broken: {reason}. Trust no result of this run.")

    def _stale(self, result: Result) -> list[str]:
        causes = {difference.cause for difference in result.differences}
        if not (self._is_bundled and result.status in ("agree", "differ", "crash", "absent")):
            return []
        # Another device's kernels may refuse the call that shows an entry, or survive it.
        kind = type_of(result.device)
        return [
            entry.cause.id
            for entry in self._known
            if entry.cause not in causes
            and (kind in ("cpu", *entry.devices) or (kind == STAND_IN and entry.devices))
        ]

    def gone(self, result: Result) -> list[str]:
        """A note for each difference that was only assumed on this torch, and does not show."""
        return [f"{GONE}{cause}" for cause in self._stale(result) if assumed_torch()]

    def _by_known_differences(self, result: Result) -> Verdict | None:
        causes = {difference.cause for difference in result.differences}
        if (stale := self._stale(result)) and not assumed_torch():
            reason = f"These known differences no longer show: {', '.join(stale)}."
            return Verdict(
                "fail", f"{reason} Narrow their `torch` or `apis` in known_differences.toml."
            )
        if result.status == "absent":
            return Verdict("skip", result.message)
        if result.status not in FAILURES or not self._known:
            return None
        if None in causes:
            return None if self._row_says_no else Verdict("fail")
        return Verdict(
            "xfail", "known: " + ", ".join(sorted(cause.id for cause in causes if cause))
        )
