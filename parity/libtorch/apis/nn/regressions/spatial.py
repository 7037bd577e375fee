"""Regression samples of convolution, pooling and resampling."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import inf, nn, ones, tensor

import parity
from parity.libtorch.apis.regressions import Regressions

suite = Regressions()


def pooled(*shape: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns values and their indices, to unpool."""
    return ones(shape), torch.zeros(shape, dtype=torch.int64)


# conv-same-padding-order
suite.module(
    "Conv3d_7457",
    python=partial(nn.Conv3d, 2, 1, 2, padding="same", dilation=(1, 2, 2), padding_mode="reflect"),
    inputs=[parity.call(ones(1, 2, 2, 2, 2))],
    modes=["eval"],
)

# conv-no-channels
suite.layer(nn.Conv1d, 0, 1, 1)(ones(1, 0, 1))
suite.layer(nn.Conv2d, 0, 1, 1)(ones(1, 0, 1, 1))
suite.layer(nn.Conv3d, 0, 1, 1, bias=False)(ones(1, 0, 1, 1, 1))

# conv-transpose-dilated-output-size
suite.layer(nn.ConvTranspose1d, 2, 1, 3, 2, dilation=2)(ones(1, 2, 7), output_size=[15])
dilated = suite.layer(nn.ConvTranspose2d, 1, 1, (3, 2), 2, dilation=(1, 2))
dilated(ones(1, 1, 7, 6), output_size=[15, 13])
dilated = suite.layer(nn.ConvTranspose3d, 1, 1, (3, 2, 1), 2, dilation=(2, 3, 2))
dilated(ones(1, 1, 7, 6, 5), output_size=[15, 12, 9])

# conv-transpose-unbatched-output-size
suite.layer(nn.ConvTranspose1d, 1, 1, 3)(ones(1, 3), output_size=[1, 5])
suite.layer(nn.ConvTranspose2d, 1, 1, (3, 2), 2)(ones(1, 7, 6), output_size=[15, 12])
suite.layer(nn.ConvTranspose3d, 1, 1, (3, 2, 1), 2)(ones(1, 7, 6, 5), output_size=[15, 12, 9])

# lp-pool-infinite-norm
suite.call(F.lp_pool3d, tensor([[[[[0.1]]]]]), -inf, (1, 1, 1))
suite.layer(nn.LPPool1d, -inf, 1)(tensor([[[0.4]]]))
suite.layer(nn.LPPool2d, -inf, 1)(tensor([[[-6.3]]]))
suite.layer(nn.LPPool3d, inf, 1)(ones(1, 1, 1, 1, 1).half())

# lp-pool-integer-input
suite.call(F.lp_pool1d, tensor([[[0, 0], [0, 0]], [[0, 0], [-1, 0]]]), 1, 2)
suite.call(F.lp_pool2d, tensor([[[[-1, 0], [-3, 0]]]]), 2, 2)
suite.call(F.lp_pool3d, tensor([[[[[0], [0]], [[1], [0]]]]]), 1, (2, 2, 1))

# adaptive-pool-rank
for rank in (2, 3):
    suite.call(getattr(F, f"adaptive_avg_pool{rank}d"), ones([1] * rank), 1)
    suite.layer(getattr(nn, f"AdaptiveAvgPool{rank}d"), 1)(ones([1] * rank))

# max-unpool-spatial-output-size
suite.call(F.max_unpool1d, *pooled(1, 4), 2, output_size=[7])
suite.call(F.max_unpool2d, *pooled(1, 4, 3), 3, 2, 1, output_size=[7, 6])
suite.call(F.max_unpool3d, *pooled(1, 4, 3, 3), 3, 2, 1, output_size=[7, 6, 5])
suite.layer(nn.MaxUnpool2d, 3, 2, 1)(*pooled(1, 4, 3), output_size=[7, 6])

# max-unpool-size-check
suite.call(F.max_unpool1d, *pooled(1, 1, 1), 2, stride=5, output_size=[1, 1, 7])
suite.call(F.max_unpool2d, *pooled(1, 1, 3, 3), 2, padding=(0, 1), output_size=[1, 1, 6, 6])
suite.call(F.max_unpool3d, *pooled(1, 1, 1, 1, 1), 3, output_size=[1, 1, 1, 6, 2])
suite.layer(nn.MaxUnpool1d, (1,), stride=3)(*pooled(2, 2, 2), output_size=[1, 1, 7])
suite.layer(nn.MaxUnpool2d, 2)(*pooled(2, 2, 2, 2), output_size=[1, 1, 4, 6])
suite.layer(nn.MaxUnpool3d, 2)(*pooled(2, 2, 2, 2, 2), output_size=[1, 1, 4, 6, 5])

# upsample-zero-scale
suite.layer(nn.Upsample, size=(3, 4), scale_factor=0.0)(ones(1, 1, 1, 1))

# interpolate-align-corners-check
suite.call(F.interpolate, ones(1, 1, 1, 1), size=(3, 4), mode="nearest-exact", align_corners=False)

# interpolate-negative-scale
suite.call(F.interpolate, ones(1, 1, 4), scale_factor=-0.1, mode="area")

# affine-grid-empty
suite.call(F.affine_grid, ones(0, 2, 3), [0, 1, 1, 2], align_corners=True)
