"""A prompt and four more tokens, through a plain struct. Needs `transformers`."""

import pytest
import torch

import parity

pytest.importorskip("transformers")
from decoder import Decoder

ids = torch.randint(256, (1, 16), generator=torch.Generator().manual_seed(0))
suite = parity.Suite(cpp="llama.h")
suite.trace(
    "llama",
    python=lambda: Decoder(torch.bfloat16, parity.device()),
    cpp="port::Llama(parity::weights())",
    calls=[("forward", part) for part in ids.split([12, 1, 1, 1, 1], 1)],
)
