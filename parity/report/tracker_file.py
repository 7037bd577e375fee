"""parity-tracker.md: tables that PyTorch's own parser reads, below a summary that it skips."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from parity.model.errors import FileFormatError
from parity.system.files import read_text

# In the order in which they are listed, the worst first.
HEADINGS = {
    "silent": "Silent wrong values",
    "unexplained": "Differences that have no known cause yet",
    "crash": "Crashes",
    "refusal": "C++ refuses a call that Python accepts",
    "by_design": "Differences by design",
    "crash_on_bad_input": "C++ crashes on a call that Python refuses (this alone makes no row No)",
    "missing_check": "C++ accepts a call that Python refuses (this alone makes no row No)",
    "absent": "Absent in C++",
    "unchecked": "Not checked",
    "partial": "Partly checked",
}
_TABLE_HEAD = [
    "API | Implementation Parity | Doc Parity",
    "------------- | ------------- | -------------",
]
_PLATFORM = re.compile(r"For torch (\S+) on (.+)\.")
_NOTE = re.compile(r"[-*] +((?:`[^`]+`(?:, )?)+): (.*)")


@dataclass(frozen=True)
class Row:
    section: str
    implementation: bool
    doc: bool = False


@dataclass(frozen=True, order=True)
class Note:
    kind: str
    text: str  # as Markdown


@dataclass
class Tracker:
    torch: str = ""
    devices: tuple[str, ...] = ()
    rows: dict[str, Row] = field(default_factory=dict)
    notes: dict[str, set[Note]] = field(default_factory=dict)  # by API


def escape(text: str) -> str:
    """Plain text, which neither Markdown nor PyTorch's parser takes for structure."""
    return re.sub(r"[#|<>&`\\*\[\]\n\r]", lambda mark: f"&#{ord(mark[0])};", text)


def _cells(line: str) -> list[str]:
    return [cell.strip().strip("`") for cell in line.removeprefix("|").removesuffix("|").split("|")]


def _read_summary(line: str, tracker: Tracker, kind: str) -> str:
    """Returns the kind of the notes that follow."""
    if platform := _PLATFORM.match(line):
        tracker.torch, tracker.devices = platform[1], tuple(platform[2].split(", "))
    elif kind and (note := _NOTE.fullmatch(line)):
        for api in re.findall(r"`([^`]+)`", note[1]):
            tracker.notes.setdefault(api, set()).add(Note(kind, note[2]))
    return next((name for name, heading in HEADINGS.items() if line.strip("*") == heading), kind)


def _read_row(line: str, tracker: Tracker, section: str) -> None:
    cells = _cells(line)
    is_rule = all(re.fullmatch(r":?-+:?", cell) for cell in cells)
    if is_rule or (len(cells) == 3 and cells[0].lower() == "api") or not any(cells):
        return
    if len(cells) != 3 or not cells[0]:
        raise ValueError(f"expected a row such as `F::relu|Yes|No`, found {line!r}")
    api, *answers = cells
    if wrong := [answer for answer in answers if answer.lower() not in ("yes", "no")]:
        raise ValueError(f"expected Yes or No, found {wrong[0]!r}")
    if api in tracker.rows:
        raise ValueError(f"{api} has a row already")
    tracker.rows[api] = Row(section, *(answer.lower() == "yes" for answer in answers))


def read_tracker(path: Path) -> Tracker:
    tracker, section, kind = Tracker(), None, ""
    text = read_text(path)
    for number, line in enumerate(text.split("\n"), start=1):
        line = " ".join(line.split())
        try:
            if line.startswith("##"):
                section = line.strip("# ")
            elif section is not None:
                _read_row(line, tracker, section)
            elif re.search(r"\| ?(yes|no) ?\| ?(yes|no)\b", line, re.IGNORECASE):
                raise ValueError("this row needs a heading such as `## torch::nn` above it")
            else:
                kind = _read_summary(line, tracker, kind)
        except ValueError as error:
            raise FileFormatError(f"{path}, line {number}: {error}.") from error
    if text.strip() and section is None:
        raise FileFormatError(f"{path} is not a tracker: it has no heading such as `## torch::nn`.")
    return tracker


def _totals(tracker: Tracker) -> str:
    def standing(api: str) -> str:
        kinds = {note.kind for note in tracker.notes.get(api, ())}
        if tracker.rows[api].implementation:
            return "agree"
        if "absent" in kinds:
            return "absent"
        return (
            "differ"
            if kinds - {"unchecked", "partial", "missing_check", "crash_on_bad_input"}
            else "unchecked"
        )

    counts = Counter(map(standing, tracker.rows))
    return (
        f"Of {len(tracker.rows)} APIs, **{counts['agree']} agree**, **{counts['differ']} differ**, "
        f"{counts['absent']} are absent in C++ and {counts['unchecked']} are not checked."
    )


def render_tracker(tracker: Tracker) -> str:
    lines = [
        "# Python / C++ API parity tracker",
        "",
        f"For torch {tracker.torch} on {', '.join(tracker.devices)}.",
        _totals(tracker),
        "",
        "`torch-parity tracker` writes this file; only the Doc Parity column is kept by people.",
        "Yes means that cases ran, and that C++ did the same on every call that Python accepts",
        "and C++ can express.",
    ]
    apis_of = defaultdict(list)
    for api in sorted(tracker.rows):
        for note in tracker.notes.get(api, ()):
            apis_of[note].append(api)
    for kind, heading in HEADINGS.items():
        listed = sorted((apis, note.text) for note, apis in apis_of.items() if note.kind == kind)
        if listed:
            lines += ["", f"**{heading}**", ""]
            lines += [f"- {', '.join(f'`{api}`' for api in apis)}: {text}" for apis, text in listed]
    for section in sorted({row.section for row in tracker.rows.values()}):
        lines += ["", f"## {section}", "", *_TABLE_HEAD]
        for api, row in sorted(tracker.rows.items()):
            if row.section == section:
                lines.append(
                    "|".join(
                        [api, *("Yes" if yes else "No" for yes in (row.implementation, row.doc))]
                    )
                )
    return "\n".join(lines) + "\n"
