"""Every public API of the frontend, on adapters generated from the headers."""

import pytest

from parity.libtorch.apis.survey import survey

pytestmark = pytest.mark.derived
suite = survey()
