"""PyTorch's own parity dicts, unchanged."""

import pytest

from parity.libtorch.upstream_dicts import upstream_dicts

pytestmark = pytest.mark.dicts
suite = upstream_dicts()
