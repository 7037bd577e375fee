"""Mutants of right kernels, which measure what the search for sizes catches."""
