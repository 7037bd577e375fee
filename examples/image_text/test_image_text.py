"""A collator that takes and returns structs, with invariants and inputs from Hypothesis."""

from dataclasses import dataclass
from itertools import count

import torch
from hypothesis import strategies as st

import parity

PAD, IMAGE = 0, 1
IMAGE_TOKENS = (448 // 14 // 2) ** 2 * (9 + 1)


@dataclass
class Sample:
    before: list[int]
    has_image: bool
    after: list[int]


@dataclass
class Batch:
    token_ids: torch.Tensor
    image_pos_index: torch.Tensor


def collate(samples):
    rows = [[*s.before, *[IMAGE] * IMAGE_TOKENS * s.has_image, *s.after] for s in samples]
    rows = [row + [PAD] * (max(map(len, rows)) - len(row)) for row in rows]
    positions = count()
    index = [[next(positions) if token == IMAGE else -1 for token in row] for row in rows]
    return Batch(torch.tensor(rows), torch.tensor(index))


def an_image_takes_2560_tokens(batch):
    return set((batch.token_ids == IMAGE).sum(1).tolist()) <= {0, 2560}


def index_is_minus_one_off_the_images(batch):
    return (batch.image_pos_index[batch.token_ids != IMAGE] == -1).all()


def index_counts_up_on_the_images(batch):
    index = batch.image_pos_index[batch.token_ids == IMAGE]
    return torch.equal(index, torch.arange(len(index)))


text = st.lists(st.integers(2, 50_000), min_size=1, max_size=8)
batches = st.lists(st.builds(Sample, text, st.booleans(), text), min_size=1, max_size=3)

suite = parity.Suite(cpp="collate.h")
suite.function(
    "collate",
    python=collate,
    cpp="port::collate",
    inputs=st.tuples(batches),
    invariants=[
        an_image_takes_2560_tokens,
        index_is_minus_one_off_the_images,
        index_counts_up_on_the_images,
    ],
)
