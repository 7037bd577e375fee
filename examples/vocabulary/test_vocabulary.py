"""A closed form against the plain loop, in one sweep of 26,480 points."""

from itertools import chain, product

import parity


def padded_vocabulary(size, multiple, ranks=1):
    while size % (multiple * ranks):
        size += 1
    return size


large = list(product(range(1, 600_000, 1000), (1, 17, 32, 64, 128)))
small = product(range(1, 10_000, 500), range(1, 1025))
tensor_parallel = ((size, multiple, 2) for size, multiple in large)

suite = parity.Suite(cpp="vocabulary.h")
suite.function(
    "padded_vocabulary",
    python=padded_vocabulary,
    cpp="port::padded_vocabulary",
    inputs=chain(large, small, tensor_parallel),
)
