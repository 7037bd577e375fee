"""An evaluation loop as a trace: its hooks, its samplers' epochs, its mode and what it retains."""

import weakref

import torch
from torch import nn

import parity


class EvaluationLoop:
    def __init__(self, batch_counts):
        self.batch_counts = batch_counts
        self.sampler_epochs = [-1] * len(batch_counts)
        self.model = nn.Dropout(0.5)
        self.events, self.outputs = [], []

    def step(self, loader, batch):
        mode = "train" if self.is_training() else "eval"
        self.events.append(f"batch_start {loader}:{batch} {mode}")
        output = self.model(torch.full((4,), 1.0 + batch + self.sampler_epochs[loader])) * 2
        self.outputs.append(weakref.ref(output))
        self.events.append(f"batch_end {loader}:{batch}")
        return output

    def run(self, epoch):
        was_training = self.is_training()
        self.model.eval()
        self.events.append("start")
        total = 0.0
        for loader, batches in enumerate(self.batch_counts):
            self.sampler_epochs[loader] = epoch
            total += sum(self.step(loader, batch).sum().item() for batch in range(batches))
        self.events.append("end")
        self.model.train(was_training)
        return total

    def take_events(self):
        events, self.events = self.events, []
        return events

    def is_training(self):
        return self.model.training

    def live_outputs(self):
        return sum(output() is not None for output in self.outputs)


afterwards = [("take_events",), ("sampler_epochs",), ("is_training",), ("live_outputs",)]

suite = parity.Suite(cpp=["loop.h", "loop.cpp"])
suite.trace(
    "evaluation_loop",
    python=lambda: EvaluationLoop([2, 0, 3]),
    cpp="port::EvaluationLoop({2, 0, 3})",
    calls=[call for epoch in range(3) for call in [("run", epoch), *afterwards]],
)
