"""A small classifier, and its exports: python export.py FOLDER"""

import sys
from pathlib import Path

import torch
from torch import nn
from torch.jit._trace import trace  # which torch 2.16 no longer exports


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(nn.Linear(16, 32), nn.GELU(), nn.Dropout(0.2), nn.LayerNorm(32))
        self.head = nn.Linear(32, 5)

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        return self.head(self.body(frames).mean(1))


def classifier() -> Classifier:
    """In place of a checkpoint, a seed gives the same weights each time."""
    torch.manual_seed(0)
    return Classifier().eval()


frames = torch.randn(3, 7, 16, generator=torch.Generator().manual_seed(0))

if __name__ == "__main__":
    folder, model = Path(sys.argv[1]), classifier()
    shapes = [{0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}]
    trace(model, frames).save(folder / "model.pt")
    program = torch.export.export(model, (frames,), dynamic_shapes=shapes)
    torch._inductor.aoti_compile_and_package(program, package_path=str(folder / "model.pt2"))
    torch.onnx.export(model, (frames,), folder / "model.onnx", dynamic_shapes=shapes)

    model.body[1].approximate = "tanh"
    torch.onnx.export(model, (frames,), folder / "other_gelu.onnx", dynamic_shapes=shapes)
    program = torch.export.export(model, (frames,), dynamic_shapes=shapes)
    torch._inductor.aoti_compile_and_package(program, package_path=str(folder / "other_gelu.pt2"))
