"""Results as JSON. The dataclasses of the model say what is valid; other keys are passed over."""

import json
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

import msgspec

from parity.core.model.errors import FileFormatError
from parity.core.model.result import Difference, Result, Run
from parity.core.system.files import read_text, replace_text
from parity.report.symptoms import symptom

FORMAT = 1


class _Header(msgspec.Struct):
    format: int


class _RequiredOfCase(msgspec.Struct):
    """The keys that a file must state, although a `Result` has defaults for them."""

    samples: int
    differences: list[Difference]


class _RequiredOfRun(msgspec.Struct):
    cases: list[_RequiredOfCase]
    self_checks: tuple[_RequiredOfCase, ...] = ()


def _symptom_from_words(difference: dict[str, Any]) -> str:
    """Reads the symptom off `detail`, as the first release worded it."""
    if difference.get("is_fatal"):
        return "crash"
    aspect, detail = difference["aspect"], difference["detail"]
    refusal = detail if aspect == "refusal" else ""
    return symptom(aspect, difference["where"], refusal, bool(re.search("differ;|atol", detail)))


def _migrate(run: dict[str, Any]) -> None:
    """Adds the keys that earlier releases did not write, and for which no default is right."""
    for case in (*run["cases"], *run.get("self_checks", ())):
        case.setdefault("proving_samples", case["samples"])
        for difference in case["differences"]:
            difference.setdefault("symptom", _symptom_from_words(difference))


def result_from(data: dict[str, Any]) -> Result:
    # Through JSON, because msgspec takes no numpy.float64 for a float.
    return msgspec.convert(json.loads(json.dumps(data)), Result)


def write_results(path: Path, run: Run) -> None:
    replace_text(path, json.dumps({"format": FORMAT, **asdict(run)}, indent=1) + "\n")


def read_results(path: Path) -> Run:
    try:
        data = json.loads(read_text(path))  # which, unlike msgspec, reads the NaN that it writes
        if (version := msgspec.convert(data, _Header).format) != FORMAT:
            raise FileFormatError(
                f"{path} is in results format {version}, and this torch-parity reads "
                f"format {FORMAT}. Upgrade torch-parity."
            )
        msgspec.convert(data, _RequiredOfRun)  # so that the migration meets no faulty key
        _migrate(data)
        return msgspec.convert(data, Run)
    except (ValueError, msgspec.ValidationError) as error:
        raise FileFormatError(
            f"{path} is cut short, or is not a results file: {error}. "
            "Write it again with `pytest --parity-json`."
        ) from error
