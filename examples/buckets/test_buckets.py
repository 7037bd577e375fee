"""A resolver of sequence lengths, whose results then shape the inputs of a module."""

import math
from itertools import product
from typing import NamedTuple

import torch
from torch import nn

import parity

SAMPLES_PER_SECOND, SECONDS_PER_AUDIO_TOKEN = 16_000, 0.08


class Lengths(NamedTuple):
    input: int
    output: int


def length_of(side, amount):
    return int(amount * SAMPLES_PER_SECOND if side == "audio" else amount)


def resolve(resolver, bucket):
    """A bucket is a duration, an (input, output) pair, or with `audio_share` a token budget."""
    if isinstance(bucket, tuple):
        given, wanted = bucket
    elif resolver["audio_share"] is None:
        given, wanted = bucket, math.ceil(resolver["ratio"] * bucket)
    else:
        audio = max(1, int(bucket * resolver["audio_share"]))
        samples = round(audio * SECONDS_PER_AUDIO_TOKEN * SAMPLES_PER_SECOND)
        return Lengths(samples, max(2, bucket - audio))
    return Lengths(length_of(resolver["input"], given), length_of(resolver["output"], wanted))


class SpeechModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.frames = nn.Conv1d(1, 8, 1280, stride=1280)
        self.words = nn.Embedding(16, 8)
        self.scores = nn.Linear(8, 16)

    def forward(self, audio, tokens):
        heard = self.frames(audio.unsqueeze(1)).mean(2)
        return self.scores(self.words(tokens) + heard.unsqueeze(1))


by_length = [
    ({"input": given, "output": wanted, "ratio": ratio, "audio_share": None}, bucket)
    for given, wanted in product(["audio", "text"], repeat=2)
    for ratio in (0.5, 1.0, 12.0)
    for bucket in (1, 2.5, 7, 30.0, (4.0, 20), (0.5, 3))
]
by_budget = [
    ({"input": "audio", "output": "text", "ratio": 1.0, "audio_share": share}, budget)
    for share in (0.0, 0.75, 1.0)
    for budget in (1, 3, 16)
]


def batch_of(lengths):
    return torch.randn(2, lengths.input), torch.randint(16, (2, lengths.output))


suite = parity.Suite(cpp="buckets.h")
suite.function("resolve", python=resolve, cpp="port::resolve", inputs=by_length + by_budget)
suite.module(
    "speech_model",
    python=SpeechModel,
    cpp="port::SpeechModel()",
    inputs=(batch_of(resolve(*call)) for call in by_budget),
)
