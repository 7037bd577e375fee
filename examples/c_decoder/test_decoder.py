"""A decoder in plain C, with nothing added to it. Plant a fault in it, and see its line named."""

import torch
import torch.nn.functional as F
from torch import nn

import parity

VOCABULARY, WIDTH, HIDDEN, BLOCKS = 20, 16, 24, 2


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.RMSNorm(WIDTH, eps=1e-5)
        self.query, self.key, self.value = (nn.Linear(WIDTH, WIDTH, False) for _ in range(3))
        self.up, self.act = nn.Linear(WIDTH, HIDDEN, False), nn.SiLU()
        self.down = nn.Linear(HIDDEN, WIDTH, False)

    def forward(self, x):
        normed = self.norm(x)
        query, key, value = self.query(normed), self.key(normed), self.value(normed)
        x = x + F.scaled_dot_product_attention(query, key, value, is_causal=True)
        return x + self.down(self.act(self.up(x)))


blocks = (Block() for _ in range(BLOCKS))
model = nn.Sequential(nn.Embedding(VOCABULARY, WIDTH), *blocks, nn.Linear(WIDTH, VOCABULARY, False))
shapes = {name: weight.shape for name, weight in model.named_parameters()}
sizes = [shape.numel() for shape in shapes.values()]


def decode(logits, tokens, weights, count):
    parts = zip(shapes.items(), weights.split(sizes), strict=True)
    named = {name: part.view(shape) for (name, shape), part in parts}
    return torch.func.functional_call(model, named, tokens)


generator = torch.Generator().manual_seed(0)
tokens = torch.randint(VOCABULARY, (7,), generator=generator, dtype=torch.int32)
weights = 0.4 * torch.randn(sum(sizes), generator=generator)
suite = parity.Suite(cpp=["decoder.h", "decoder.c"], libtorch=False)
suite.function(
    "decode", python=decode, cpp="decode", inputs=[(torch.zeros(7, VOCABULARY), tokens, weights, 7)]
)
