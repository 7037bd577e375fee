"""What changed between the results of two runs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from parity.core.model.result import FAILURES, Difference, Result, Run

_SHOWN = 3  # differences of one case


@dataclass
class Changes:
    """Holds the lines that `diff` prints, by their section."""

    broke: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    fixed: list[str] = field(default_factory=list)
    appeared: list[str] = field(default_factory=list)
    vanished: list[str] = field(default_factory=list)

    @property
    def has_regression(self) -> bool:
        return bool(self.broke or self.unchecked)

    def lines(self) -> Iterator[str]:
        sections = {
            "Broke": self.broke,
            "No longer checked": self.unchecked,
            "Fixed": self.fixed,
            "Appeared": self.appeared,
            "Vanished": self.vanished,
        }
        for title, lines in sections.items():
            if lines:
                yield from (f"{title} ({len(lines)})", *(f"  {line}" for line in lines), "")
        yield ", ".join(f"{len(lines)} {title.lower()}" for title, lines in sections.items())


def _is_same(one: Difference, other: Difference) -> bool:
    """Matches by cause or symptom, since PyTorch's samples change between its releases."""
    if one.cause and other.cause:
        return one.cause.id == other.cause.id
    if one.cause or other.cause:
        return one.symptom == other.symptom and one.call == other.call
    return one.symptom == other.symptom


def _only_in(result: Result, other: Result) -> list[str]:
    """Describes each cause or symptom of `result` that `other` lacks."""
    texts = {}
    for item in result.differences:
        if any(_is_same(item, known) for known in other.differences):
            continue
        if item.cause:
            texts[item.cause.id] = item.cause.text
        else:
            first_line = item.detail.partition("\n")[0]
            texts[item.symptom] = f"{item.aspect} of {item.call}: {first_line}"
    return list(texts.values())


def _line(result: Result, text: str, details: list[str]) -> str:
    lines = [f"{result.api} on {result.device} ({result.id}): {text}", *details[:_SHOWN]]
    if len(details) > _SHOWN:
        lines.append(f"and {len(details) - _SHOWN} more")
    return "\n      ".join(lines)


def _is_checked(result: Result) -> bool:
    is_failure = result.status in FAILURES and not result.is_unusable
    return is_failure or (result.status == "agree" and result.proving_samples > 0)


def _compare(old: Result, new: Result, changes: Changes) -> None:
    step = new.status if old.status == new.status else f"{old.status} -> {new.status}"
    reason = new.message.splitlines()[:1] or list(new.notes[:1])
    if not _is_checked(old):
        if _is_checked(new):
            changes.appeared.append(_line(new, step, _only_in(new, old)))
        elif new.is_unusable and not old.is_unusable:
            changes.unchecked.append(_line(new, step, reason))
    elif new.status == "absent":
        changes.broke.append(_line(new, step, reason))
    elif not _is_checked(new):
        changes.unchecked.append(_line(new, step, reason))
    else:
        has_changed = old.status != new.status
        is_worse = has_changed and (old.status == "agree" or new.status in ("crash", "timeout"))
        gained, lost = _only_in(new, old), _only_in(old, new)
        if gained or is_worse:
            changes.broke.append(_line(new, step, gained))
        # What a crash cuts short has not been fixed.
        if not is_worse and (lost or (has_changed and new.status == "agree")):
            changes.fixed.append(_line(new, step, lost))


def changes_between(old: Run, new: Run) -> Changes:
    before, after = ({(r.api, r.id, r.device): r for r in run.cases} for run in (old, new))
    changes = Changes()
    for key in sorted(before.keys() | after.keys()):
        if key not in after:
            changes.vanished.append(_line(before[key], before[key].status, []))
        elif key not in before:
            changes.appeared.append(_line(after[key], after[key].status, []))
        else:
            _compare(before[key], after[key], changes)
    changes.unchecked += [
        f"the self-check {c.id} failed" for c in new.self_checks if not c.expected
    ]
    return changes
