"""Results as one page that needs no network. Its script puts all their text in as text."""

import base64
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from string import Template
from typing import Any

from parity.core.model.devices import ABOUT_THE_STAND_IN, STAND_IN, type_of
from parity.core.model.result import Run, latest_results

_PAGE = Path(__file__).with_name("page")


def render_page(runs: Sequence[Run], entries: Mapping[str, Any]) -> str:
    """`entries` holds the dataclass of each known difference, by its id."""
    cases = latest_results(runs)
    met = {item.cause.id for result in cases for item in result.differences if item.cause}
    met |= {cause.id for result in cases for cause in result.suspects}
    data = {
        "torch": sorted({run.torch for run in runs}),
        "about": ABOUT_THE_STAND_IN if STAND_IN in {type_of(r.device) for r in cases} else "",
        "broken": [check.id for run in runs for check in run.self_checks if not check.expected],
        "entries": [asdict(entry) for name, entry in entries.items() if name in met],
        "cases": [asdict(result) for result in cases],
    }
    script = (_PAGE / "report.js").read_text("utf-8")
    return Template((_PAGE / "report.html").read_text("utf-8")).substitute(
        style=(_PAGE / "report.css").read_text("utf-8"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )
