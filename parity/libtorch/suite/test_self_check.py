"""Runs with any selection of the bundled suite, to show that the harness catches a fault."""

from parity.libtorch.self_check import self_checks

suite = self_checks()
