"""The documentation's table of missing options is what the headers say."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from parity.errors import AbsentInCpp, NotChecked
from parity.sources.nn_api import Adapter
from parity.surface.python_api import public_apis


def missing_options_table():
    apis_of = defaultdict(list)
    for api in public_apis().values():
        with suppress(AbsentInCpp, NotChecked):
            for option in Adapter(api).pairing.missing_options:
                apis_of[option].append(f"`{api.python_name}`")
    options_of = defaultdict(list)
    for option, apis in sorted(apis_of.items()):
        options_of[", ".join(apis)].append(f"`{option}`")
    rows = [f"| {', '.join(options)} | {apis} |" for apis, options in options_of.items()]
    return "\n".join(["| Option | Of |", "|---|---|", *rows])


def test_the_table_of_missing_options_is_current():
    table = missing_options_table()
    page = (Path(__file__).parents[1] / "docs" / "coverage.md").read_text()
    assert f"\n\n{table}\n\n" in page, f"docs/coverage.md should have:\n{table}"
