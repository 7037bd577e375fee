"""A small Llama, and a port of it in Python that is written another way and can have faults."""

import math

import torch
import torch.nn.functional as F
from torch import nn

WIDTH, HEADS, SHARED, HEAD = 64, 4, 2, 16
IDS = torch.randint(100, (1, 16), generator=torch.Generator().manual_seed(0))


class Norm(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(WIDTH))

    def forward(self, x):
        wide = x.float()
        variance = wide.pow(2).mean(-1, keepdim=True)
        return self.weight * (wide * torch.rsqrt(variance + 1e-6)).to(x.dtype)


def rotated(x, cos, sin):
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat([-second, first], -1) * sin


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.q, self.o = nn.Linear(WIDTH, WIDTH, False), nn.Linear(WIDTH, WIDTH, False)
        self.k, self.v = nn.Linear(WIDTH, SHARED * HEAD), nn.Linear(WIDTH, SHARED * HEAD, False)

    def forward(self, x, cos, sin):
        q = self.q(x).unflatten(-1, (-1, HEAD)).transpose(1, 2)
        k = self.k(x).unflatten(-1, (-1, HEAD)).transpose(1, 2)
        v = self.v(x).unflatten(-1, (-1, HEAD)).transpose(1, 2)
        q, k = rotated(q, cos, sin), rotated(k, cos, sin)
        k, v = (each.repeat_interleave(HEADS // SHARED, 1) for each in (k, v))
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        return self.o(mixed.transpose(1, 2).flatten(2))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm1, self.attn, self.norm2 = Norm(), Attention(), Norm()
        self.up, self.act = nn.Linear(WIDTH, 96, False), nn.SiLU()
        self.down = nn.Linear(96, WIDTH, False)

    def forward(self, x, cos, sin):
        x = x + self.attn(self.norm1(x), cos, sin)
        return x + self.down(self.act(self.up(self.norm2(x))))


class Llama(nn.Module):
    def __init__(self, dtype, depth=3):
        super().__init__()
        self.embed, self.norm = nn.Embedding(100, WIDTH), Norm()
        self.layers = nn.ModuleList(Block() for _ in range(depth))
        self.head = nn.Linear(WIDTH, 100, False)
        for name, weight in self.named_parameters():
            if weight.dim() == 2:
                nn.init.normal_(weight, std=0.01 if "embed" in name else 0.12)
        self.to(dtype)
        self.register_buffer("inv_freq", 1e4 ** (-torch.arange(0, HEAD, 2) / HEAD), False)

    def forward(self, ids):
        x = self.embed(ids)
        angles = torch.arange(ids.shape[1])[:, None] * self.inv_freq
        angles = torch.cat([angles, angles], -1)
        cos, sin = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
        for layer in self.layers:
            x = layer(x, cos, sin)
        return self.head(self.norm(x))


class Port(nn.Module):
    """Each of `faults` is a name, or a name and the one layer that has it, as in "gelu 1"."""

    def __init__(self, weights, faults=()):
        super().__init__()
        self.weights, self.faults, self.layer = weights, faults, None

    def has(self, fault):
        return fault in self.faults or f"{fault} {self.layer}" in self.faults

    def norm(self, x, name):
        wide = x.float()
        size = (
            (wide * wide).sum(-1, keepdim=True) / WIDTH + (1e-5 if self.has("eps") else 1e-6)
        ).sqrt()
        name = name[:-1] + {"1": "2", "2": "1"}.get(name[-1], "m") if self.has("gains") else name
        gain = self.weights[f"{name}.weight"].float() + self.has("one_plus")
        return (wide / size * gain).to(x.dtype)

    def rotated(self, x):
        frequencies = (5e5 if self.has("base") else 1e4) ** (-torch.arange(0, HEAD, 2) / HEAD)
        angles = torch.arange(x.shape[2])[:, None] * frequencies
        a, b = (
            x.float().unflatten(-1, (-1, 2)).unbind(-1)
            if self.has("pairs")
            else x.float().chunk(2, -1)
        )
        turned = [a * angles.cos() - b * angles.sin(), b * angles.cos() + a * angles.sin()]
        return (
            torch.stack(turned, -1).flatten(-2) if self.has("pairs") else torch.cat(turned, -1)
        ).to(x.dtype)

    def attention(self, x, name):
        w, length = self.weights, x.shape[1]
        fused = x @ torch.cat([w[f"{name}.{part}.weight"] for part in "qkv"]).t()
        q, k, v = fused.split([WIDTH, SHARED * HEAD, SHARED * HEAD], -1)
        k = k if self.has("bias") else k + w[f"{name}.k.bias"]
        q, k, v = (each.reshape(1, length, -1, HEAD).transpose(1, 2) for each in (q, k, v))
        q, k = self.rotated(q * (0.3 if self.has("scale") else 0.25)), self.rotated(k)
        k, v = (
            t.repeat(1, 2, 1, 1) if self.has("repeat") else t.repeat_interleave(2, 1)
            for t in (k, v)
        )
        mask = torch.full((length, length), 0 if self.has("mask") else -math.inf).triu(1)
        mixed = ((q @ k.mT).float() + mask).softmax(-1).to(x.dtype) @ v
        weight = w[f"{name}.o.weight"]
        return mixed.transpose(1, 2).flatten(2) @ (weight if self.has("transposed") else weight.t())

    def forward(self, ids):
        w, self.layer = self.weights, 0
        x = w["embed.weight"][ids]
        while f"{(name := f'layers.{self.layer}')}.up.weight" in w:
            x = x + self.attention(self.norm(x, f"{name}.norm1"), f"{name}.attn")
            up = self.norm(x, f"{name}.norm2") @ w[f"{name}.up.weight"].t()
            down = (F.gelu(up) if self.has("gelu") else up * up.sigmoid()) @ w[
                f"{name}.down.weight"
            ].t()
            down = down * 1.01 if self.has("percent") else down
            x = down if self.has("residual") else x + down
            self.layer += 1
        return self.norm(x, "norm") @ w["head.weight"].t()
