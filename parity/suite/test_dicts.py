"""PyTorch's own parity dicts, unchanged."""

import pytest

from parity.declare.upstream_dicts import upstream_dicts

pytestmark = pytest.mark.dicts
suite = upstream_dicts()
