"""Every public module and functional of torch.nn, on adapters generated from the headers."""

import pytest

from parity.sources.survey import survey

pytestmark = pytest.mark.derived
suite = survey()
