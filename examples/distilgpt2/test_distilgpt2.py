"""A real model, with the hub's weights. Needs `pip install '.[transformers]'`."""

import pytest
import torch

import parity

transformers = pytest.importorskip("transformers")
MODEL = "distilbert/distilgpt2"


def original():
    return transformers.GPT2LMHeadModel.from_pretrained(MODEL, use_cache=False)


def rename(name):
    """transformers' Conv1D holds the transpose of a Linear's weight."""
    return (name, torch.t) if ".c_" in name and name.endswith(".weight") else name


ids = torch.randint(50257, (2, 16), generator=torch.Generator().manual_seed(0))

suite = parity.Suite(cpp="gpt2.h")
suite.module("distilgpt2", python=original, cpp="port::Gpt2()", inputs=[(ids,)], rename=rename)
