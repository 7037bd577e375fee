"""Results as JSON. The dataclasses of the model say what is valid; other keys are passed over."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import msgspec

from parity.core.model.errors import FileFormatError
from parity.core.model.result import Result, Run
from parity.core.system.files import read_text, replace_text

FORMAT = 1


class _Header(msgspec.Struct):
    format: int


class _Case(msgspec.Struct):
    """What a file must state, although a `Result` has defaults for it."""

    samples: int
    differences: list[Any]


class _Cases(msgspec.Struct):
    cases: list[_Case]
    self_checks: tuple[_Case, ...] = ()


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
        msgspec.convert(data, _Cases)
        for case in (*data["cases"], *data.get("self_checks", ())):
            # A file with only the documented minimum does not say which samples proved something.
            case.setdefault("proving_samples", case["samples"])
        return msgspec.convert(data, Run)
    except (ValueError, msgspec.ValidationError) as error:
        raise FileFormatError(
            f"{path} is cut short, or is not a results file: {error}. "
            "Write it again with `pytest --parity-json`."
        ) from error
