"""Every public API of the frontend, on adapters generated from the headers."""

import pytest

from parity.apis.survey import survey
from parity.model.calls import Sample


def pins(label: str) -> list[tuple[Sample, int]]:
    from parity.suite import pinned  # slow to import, and `-m dicts` does without it

    return pinned.suite.samples[label]


pytestmark = pytest.mark.derived
suite = survey(pins)
