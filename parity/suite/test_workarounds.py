"""The workarounds of the known differences."""

import pytest

from parity.declare.proofs import proofs

pytestmark = pytest.mark.workarounds
suite = proofs()
