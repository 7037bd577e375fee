"""The case of each workaround, without it. One that agreed would have proved nothing."""

from parity.libtorch.proofs import proofs

suite = proofs(is_avoided=False)
