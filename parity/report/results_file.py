"""Results as JSON."""

import json
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, get_args

from parity.model.errors import FileFormatError
from parity.model.result import Cause, Difference, Kind, Layer, Result, Run, Status
from parity.system.files import read_text, replace_text

FORMAT = 1


def _known_fields(record_type: type, data: dict[str, Any]) -> dict[str, Any]:
    """Keys that a later release adds are passed over; one of the wrong type is refused."""
    found = {}
    for field in fields(record_type):
        if field.name in data:
            value = (
                tuple(data[field.name]) if isinstance(data[field.name], list) else data[field.name]
            )
            wanted = type(field.default) if isinstance(field.default, int | str | tuple) else None
            wanted = str if field.type == "str" else wanted
            if wanted and type(value) is not wanted:
                raise ValueError(f"`{field.name}` cannot be {value!r}")
            found[field.name] = value
    return found


def _difference(data: dict[str, Any]) -> Difference:
    cause = Cause(**_known_fields(Cause, data["cause"])) if data.get("cause") else None
    if cause and cause.kind not in get_args(Kind):
        raise ValueError(f"{cause.kind!r} is not a kind of cause")
    return Difference(**{**_known_fields(Difference, data), "cause": cause})


def result_from(data: dict[str, Any]) -> Result:
    if data["status"] not in get_args(Status):
        raise ValueError(f"{data['status']!r} is not a status")
    differences = tuple(map(_difference, data["differences"]))
    # A file with only the documented minimum does not say which samples proved something.
    given = {"proving_samples": data["samples"], **data, "differences": differences}
    given["layers"] = [Layer(**_known_fields(Layer, layer)) for layer in data.get("layers", ())]
    return Result(**_known_fields(Result, given))


def write_results(path: Path, run: Run) -> None:
    replace_text(path, json.dumps({"format": FORMAT, **asdict(run)}, indent=1) + "\n")


def read_results(path: Path) -> Run:
    try:
        data = json.loads(read_text(path))
        if data["format"] != FORMAT:
            raise FileFormatError(
                f"{path} is in results format {data['format']!r}, and this torch-parity reads "
                f"format {FORMAT}. Upgrade torch-parity."
            )
        cases, self_checks = data["cases"], data.get("self_checks", [])
        return Run(
            str(data["torch"]),
            tuple(map(result_from, cases)),
            tuple(map(result_from, self_checks)),
            int(data.get("collected", 0)),
            str(data.get("assumed_torch", "")),
        )
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        problem = f"it has no key {error}" if isinstance(error, KeyError) else error
        raise FileFormatError(
            f"{path} is cut short, or is not a results file: {problem}. "
            "Write it again with `pytest --parity-json`."
        ) from error
