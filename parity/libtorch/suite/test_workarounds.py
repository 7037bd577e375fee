"""The workarounds of the known differences."""

import pytest

from parity.libtorch.proofs import proofs

pytestmark = pytest.mark.workarounds
suite = proofs()
