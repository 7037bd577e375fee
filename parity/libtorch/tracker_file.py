"""parity-tracker.md: tables that PyTorch's own parser reads, below a summary that it skips."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from parity.core.model.devices import ABOUT_THE_STAND_IN, STAND_IN, type_of
from parity.core.model.errors import FileFormatError
from parity.core.model.result import SEVERITIES
from parity.core.system.files import read_text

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
_KINDS = list(HEADINGS)
_OF_ROWS = _KINDS.index("absent")  # from here on, they speak of whole rows and not of causes
# What has no severity may be the worst of all.
_SECTIONS = {
    **{("", kind): HEADINGS[kind] for kind in _KINDS[:_OF_ROWS]},
    **{
        (severity, kind): f"{severity.capitalize()} severity: {HEADINGS[kind]}"
        for severity in SEVERITIES
        for kind in _KINDS[:_OF_ROWS]
    },
    **{("", kind): HEADINGS[kind] for kind in _KINDS[_OF_ROWS:]},
}
_TABLE_HEAD = [
    "API | Implementation Parity | Doc Parity",
    "------------- | ------------- | -------------",
]
_PLATFORM = re.compile(r"torch (\S+) on ([\w:]+(?:, [\w:]+)*)")
_NOTE = re.compile(r"[-*] +((?:`[^`]+`(?:, )?)+): (.*?)(?: \(on ([\w:, ]+) only\))?")
_NOT_RUN = "not run"
_WORDS = {True: "Yes", False: "No", None: _NOT_RUN}


@dataclass(frozen=True)
class Row:
    section: str
    implementation: bool
    doc: bool = False


@dataclass(frozen=True, order=True)
class TrackerNote:
    kind: str
    text: str  # as Markdown
    severity: str = ""


@dataclass
class Column:
    """Holds what ran on one device."""

    torch: str = ""
    answers: dict[str, bool] = field(default_factory=dict)  # by API
    notes: dict[str, set[TrackerNote]] = field(default_factory=dict)

    def forget(self, api: str) -> None:
        self.answers.pop(api, None)
        self.notes.pop(api, None)


@dataclass
class Tracker:
    rows: dict[str, Row] = field(default_factory=dict)
    columns: dict[str, Column] = field(default_factory=dict)  # by device

    @property
    def platform(self) -> str:
        """Reads as `torch 2.13.0 on cpu, cuda`, and is empty for a file that people wrote."""
        devices = defaultdict(list)
        for device, column in sorted(self.columns.items()):
            devices[column.torch].append(device)
        return " and ".join(f"torch {v} on {', '.join(own)}" for v, own in devices.items())

    def notes_of(self, api: str) -> set[TrackerNote]:
        return {note for column in self.columns.values() for note in column.notes.get(api, ())}


def escape(text: str) -> str:
    """Escapes what Markdown or PyTorch's parser would take for structure."""
    return re.sub(r"[#|<>&`\\*\[\]\n\r]", lambda mark: f"&#{ord(mark[0])};", text)


def _cells(line: str) -> list[str]:
    return [cell.strip().strip("`") for cell in line.removeprefix("|").removesuffix("|").split("|")]


def _answers(cells: Sequence[str]) -> list[bool]:
    if wrong := [cell for cell in cells if cell.lower() not in ("yes", "no")]:
        raise ValueError(f"expected Yes or No, found {wrong[0]!r}")
    return [cell.lower() == "yes" for cell in cells]


def _is_rule(cells: Sequence[str]) -> bool:
    return all(re.fullmatch(r":?-+:?", cell) for cell in cells)


class _SummaryReader:
    """Reads the lines ahead of the first section."""

    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        self._severity = self._kind = ""  # of the notes that follow
        self._devices: list[str] = []  # at the head of their table
        self._notes: list[tuple[str, TrackerNote, list[str]]] = []

    def read(self, line: str) -> None:
        columns, (api, *cells) = self._tracker.columns, _cells(line)
        if line.startswith("For torch "):
            for version, devices in _PLATFORM.findall(line):
                columns |= {device: Column(version) for device in devices.split(", ")}
        elif self._kind and (note := _NOTE.fullmatch(line)):
            only = note[3].split(", ") if note[3] else []
            named = re.findall(r"`([^`]+)`", note[1])
            self._notes += [
                (name, TrackerNote(self._kind, note[2], self._severity), only) for name in named
            ]
        elif cells and api.lower() == "api" and {cell.lower() for cell in cells} <= columns.keys():
            self._devices = [cell.lower() for cell in cells]
        elif self._devices and cells:
            self._read_answers(api, cells)
        elif re.search(r"\| ?(yes|no) ?\| ?(yes|no)\b", line, re.IGNORECASE):
            raise ValueError("this row needs a heading such as `## torch::nn` above it")
        headed = (key for key, heading in _SECTIONS.items() if line.strip("*") == heading)
        self._severity, self._kind = next(headed, (self._severity, self._kind))

    def _read_answers(self, api: str, cells: Sequence[str]) -> None:
        if len(cells) != len(self._devices):
            raise ValueError(f"expected one answer for each of {', '.join(self._devices)}")
        for device, cell in zip(self._devices, cells, strict=True):
            if cell.lower() != _NOT_RUN and not _is_rule(cells):
                [self._tracker.columns[device].answers[api]] = _answers([cell])

    def finish(self) -> None:
        """Fills the columns. Without a table of devices, each row holds for all of them."""
        rows, columns = self._tracker.rows, self._tracker.columns
        if not self._devices:
            for column in columns.values():
                column.answers = {api: row.implementation for api, row in rows.items()}
        for api, note, only in self._notes:
            for device, column in columns.items():
                if api in column.answers and (device in only or not only):
                    column.notes.setdefault(api, set()).add(note)


def _read_row(line: str, tracker: Tracker, section: str) -> None:
    cells = _cells(line)
    if _is_rule(cells) or (len(cells) == 3 and cells[0].lower() == "api") or not any(cells):
        return
    if len(cells) != 3 or not cells[0]:
        raise ValueError(f"expected a row such as `F::relu|Yes|No`, found {line!r}")
    api, *answers = cells
    row = Row(section, *_answers(answers))
    if api in tracker.rows:
        raise ValueError(f"{api} has a row already")
    tracker.rows[api] = row


def read_tracker(path: Path) -> Tracker:
    tracker, section, text = Tracker(), None, read_text(path)
    summary = _SummaryReader(tracker)
    for number, line in enumerate(text.split("\n"), start=1):
        line = " ".join(line.split())
        try:
            if line.startswith("##"):
                section = line.strip("# ")
            elif section is not None:
                _read_row(line, tracker, section)
            else:
                summary.read(line)
        except ValueError as error:
            raise FileFormatError(f"{path}, line {number}: {error}.") from error
    if text.strip() and section is None:
        raise FileFormatError(f"{path} is not a tracker: it has no heading such as `## torch::nn`.")
    summary.finish()
    return tracker


def _totals(tracker: Tracker) -> str:
    def standing(api: str) -> str:
        kinds = {note.kind for note in tracker.notes_of(api)}
        if tracker.rows[api].implementation:
            return "agree"
        if "absent" in kinds:
            return "absent"
        if kinds - {"unchecked", "partial", "missing_check", "crash_on_bad_input"}:
            return "differ"
        return "unchecked"

    counts = Counter(map(standing, tracker.rows))
    return (
        f"Of {len(tracker.rows)} APIs, **{counts['agree']} agree**, **{counts['differ']} differ**, "
        f"{counts['absent']} are absent in C++ and {counts['unchecked']} are not checked."
    )


def _apis_by_note(tracker: Tracker) -> dict[TrackerNote, list[str]]:
    """Groups the APIs. A note that does not hold on every device that ran says where it does."""
    apis_of = defaultdict(list)
    for api in sorted(tracker.rows):
        ran = {device: own for device, own in sorted(tracker.columns.items()) if api in own.answers}
        for note in tracker.notes_of(api):
            devices = [device for device, own in ran.items() if note in own.notes.get(api, ())]
            only = f" (on {', '.join(devices)} only)" if len(devices) < len(ran) else ""
            apis_of[replace(note, text=note.text + only)].append(api)
    return apis_of


def _device_table(tracker: Tracker) -> list[str]:
    """Writes a table of its own, because PyTorch's parser allows the others no further column."""
    devices = sorted(tracker.columns)
    rows = [["API", *devices], ["---"] * (len(devices) + 1)]
    for api in sorted(tracker.rows):
        rows.append([api, *(_WORDS[tracker.columns[d].answers.get(api)] for d in devices)])
    return ["", "**By device**", "", *map(" | ".join, rows)]


def render_tracker(tracker: Tracker) -> str:
    lines = [
        "# Python / C++ API parity tracker",
        "",
        f"For {tracker.platform}.",
        _totals(tracker),
        "",
        "`torch-parity tracker` writes this file; only the Doc Parity column is kept by people.",
        "Yes means that cases ran, and that C++ did the same on every call that Python accepts",
        "and C++ can express.",
    ]
    apis_of = _apis_by_note(tracker)
    if any(note.severity for note in apis_of):
        lines.append("`torch-parity explain ID` gives a cause in full, with its workaround.")
    if STAND_IN in map(type_of, tracker.columns):
        lines.append(ABOUT_THE_STAND_IN)
    for key, heading in _SECTIONS.items():
        listed = sorted(
            (apis, n.text) for n, apis in apis_of.items() if (n.severity, n.kind) == key
        )
        if listed:
            lines += ["", f"**{heading}**", ""]
            lines += [f"- {', '.join(f'`{api}`' for api in apis)}: {text}" for apis, text in listed]
    if len(tracker.columns) > 1:
        lines += _device_table(tracker)
    for section in sorted({row.section for row in tracker.rows.values()}):
        lines += ["", f"## {section}", "", *_TABLE_HEAD]
        for api, row in sorted(tracker.rows.items()):
            if row.section == section:
                lines.append(f"{api}|{_WORDS[row.implementation]}|{_WORDS[row.doc]}")
    return "\n".join(lines) + "\n"
