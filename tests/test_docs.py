"""The documentation's table of missing options is what the headers say."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from parity.core.model.case import Checks
from parity.core.model.errors import AbsentInCpp
from parity.libtorch.apis.catalogue import catalogue


def missing_options_table():
    apis_of = defaultdict(list)
    for label, load in catalogue().items():
        with suppress(AbsentInCpp):
            for option in load().case(list, Checks()).missing_options:
                apis_of[option].append(f"`{label.removeprefix('torch::').replace('::', '.')}`")
    options_of = defaultdict(list)
    for option, apis in sorted(apis_of.items()):
        options_of[", ".join(apis)].append(f"`{option}`")
    rows = [f"| {', '.join(options)} | {apis} |" for apis, options in options_of.items()]
    return "\n".join(["| Option | Of |", "|---|---|", *rows])


def test_the_table_of_missing_options_is_current():
    table = missing_options_table()
    page = (Path(__file__).parents[1] / "docs" / "coverage.md").read_text()
    assert f"\n\n{table}\n\n" in page, f"docs/coverage.md should have:\n{table}"
