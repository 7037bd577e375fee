"""What changed between the results of two runs."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from parity.core.model.result import FAILURES, Difference, Result, Run
from parity.report.symptoms import symptom

_SHOWN = 3  # differences of one case


@dataclass
class Changes:
    """Each list holds lines for people."""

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


def _symptom(item: Difference) -> str:
    """A results file of the first release has none, so there it is read off the words."""
    if item.symptom or item.is_fatal:
        return item.symptom or "crash"
    refusal = item.detail if item.aspect == "refusal" else ""
    return symptom(item.aspect, item.where, refusal, bool(re.search("differ;|atol", item.detail)))


def _is_among(difference: Difference, others: tuple[Difference, ...]) -> bool:
    """PyTorch's samples change between releases, so two differences seldom share a call."""

    def is_same(other: Difference) -> bool:
        if difference.cause and other.cause:
            return difference.cause.id == other.cause.id
        if _symptom(difference) != _symptom(other):
            return False
        return not (difference.cause or other.cause) or difference.call == other.call

    return any(map(is_same, others))


def _only_in(result: Result, other: Result) -> list[str]:
    own = (item for item in result.differences if not _is_among(item, other.differences))
    texts = {
        item.cause.id if item.cause else _symptom(item): item.cause.text
        if item.cause
        else f"{item.aspect} of {item.call}: {''.join(item.detail.splitlines()[:1])}"
        for item in own
    }
    return list(texts.values())


def _line(result: Result, text: str, details: list[str]) -> str:
    more = [f"and {len(details) - _SHOWN} more"] * (len(details) > _SHOWN)
    return "\n      ".join(
        [f"{result.api} on {result.device} ({result.id}): {text}", *details[:_SHOWN], *more]
    )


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
    elif not _is_checked(new):
        (changes.broke if new.status == "absent" else changes.unchecked).append(
            _line(new, step, reason)
        )
    else:
        is_worse = old.status != new.status and (
            old.status == "agree" or new.status in ("crash", "timeout")
        )
        if (gained := _only_in(new, old)) or is_worse:
            changes.broke.append(_line(new, step, gained))
        # What a crash cuts short has not been fixed.
        if not is_worse and ((lost := _only_in(old, new)) or new.status == "agree" != old.status):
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
