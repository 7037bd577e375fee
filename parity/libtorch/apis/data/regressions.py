"""Regression samples of the samplers."""

import parity
from parity.libtorch.apis.regressions import Regressions

suite = Regressions("torch::data::samplers")
RANDOM, SEQUENTIAL = "DistributedRandomSampler", "DistributedSequentialSampler"

# distributed-sampler-out-of-range
suite.object(RANDOM, 1, num_replicas=3)(("properties", 1))

# distributed-sampler-drops-the-same
suite.object(RANDOM, 3, num_replicas=2, drop_last=True)(("properties", 1))

# distributed-sampler-blocks
suite.object(SEQUENTIAL, 3, num_replicas=2)(("order", 0, 1))

for kind in (RANDOM, SEQUENTIAL):
    # distributed-sampler-no-replicas
    suite.object(kind, 1, num_replicas=0)(("order", 1, 1))
    # distributed-sampler-rank-check
    suite.object(kind, 1, rank=1)(("order", 1, 1))

# random-sampler-order
suite.object(RANDOM, 3)(("order", 0, 1), name="DistributedRandomSampler_6198")
suite.script(
    "RandomSampler_6198",
    api="torch::data::samplers::RandomSampler",
    make=parity.call(2),
    calls=[("order", 1, 1)],
)

# sampler-batch-size-check
suite.object(RANDOM, 0)(("properties", 0))
suite.object(SEQUENTIAL, 1, num_replicas=2, drop_last=True)(("properties", 0))
suite.object("SequentialSampler", 0)(("properties", 0))
suite.object("StreamSampler", 0)(("order", 0, 0))

# random-sampler-size-check
suite.object("RandomSampler", 0)(("properties", 1))
