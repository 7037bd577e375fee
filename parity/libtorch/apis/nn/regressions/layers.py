"""Regression samples of norms, dropout, embeddings, losses, and linear and recurrent layers."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import float64, int64, nn, ones, tensor, zeros

import parity
from parity.libtorch.apis.regressions import Regressions

suite = Regressions()
index, indices = zeros(1, dtype=int64), zeros(1, 1, dtype=int64)

# cross-map-lrn-even-size
suite.layer(nn.CrossMapLRN2d, 4)(tensor([[[[8.9]], [[12.3]]]]))

# local-response-norm-empty
suite.call(F.local_response_norm, ones(0, 1, 1, dtype=int64), 1)
suite.call(F.local_response_norm, ones(1, 1, 0), 1)
suite.layer(nn.LocalResponseNorm, 1)(ones(1, 1, 0))

# instance-norm-one-element-check
suite.call(F.instance_norm, ones(1, 1), running_mean=ones(1), running_var=ones(1))
suite.module("", python=partial(nn.InstanceNorm1d, 1), inputs=[(ones(1, 1),)], modes=["train"])

# instance-norm-features-check
suite.layer(nn.InstanceNorm1d, 1, affine=True)(ones(1, 2, 0))
suite.layer(nn.InstanceNorm2d, 1, affine=True)(ones(1, 0, 1, 1))
suite.layer(nn.InstanceNorm3d, 1, affine=True)(ones(1, 0, 1, 1, 1))

# group-norm-one-element-check
suite.call(F.group_norm, ones(1, 1), 1)
suite.layer(nn.GroupNorm, 1, 1, affine=False)(ones(1, 1))

# group-norm-channels-check
suite.layer(nn.GroupNorm, 2, 1, affine=False)(ones(1, 2, 1, 1))

# dropout2d-rank
suite.call(F.dropout2d, ones(1, 1, 1).expand(2, 1, 1), training=False, inplace=True)

# dropout2d-rank-check
suite.call(F.dropout2d, ones(1))
suite.module("", python=nn.Dropout2d, inputs=[(ones(1),)], modes=["train"])

# embedding-float-norm
norm = {"max_norm": 0.5, "norm_type": 1e40}
suite.call(F.embedding, indices, tensor([[-1, 2]], dtype=float64), **norm)
suite.call(F.embedding_bag, indices, tensor([[2, 2]], dtype=float64), **norm)
suite.layer(nn.Embedding, 1, 2, dtype=float64, **norm)(indices)
bag = suite.layer(nn.EmbeddingBag, 1, 2, dtype=float64, max_norm=2.0, norm_type=1e40)
bag(indices, name="EmbeddingBag_4630")

# embedding-pretrained-integers
suite.object("Embedding", 1, 1)(("from_pretrained", ones(1, 1, dtype=int64)))

# embedding-bag-pretrained-last-offset
suite.object("EmbeddingBag", 1, 1)(
    ("from_pretrained", parity.call(ones(1, 1), include_last_offset=True)),
    ("forward", index, index.clone()),
)

# embedding-bag-padding-row
suite.object("EmbeddingBag", 1, 1)(
    ("from_pretrained", parity.call(ones(2, 1), padding_idx=1)), "reset_parameters"
)

# embedding-bag-index-dtype-check
suite.call(F.embedding_bag, indices.bool(), ones(2, 1))
suite.layer(nn.EmbeddingBag, 1, 1)(indices.bool())

# No difference: an expanded weight must stay expanded on both sides.
expanded = tensor([[-0.26, 1.1, -1.42]], dtype=float64).expand(5, 3)
suite.object("EmbeddingBag", 5, 3, _weight=expanded)("reset_parameters")

# l1-loss-scalar-dtype
suite.call(F.l1_loss, ones(1, 1), ones((), dtype=float64))
suite.layer(nn.L1Loss)(ones(1, 1, 1), ones((), dtype=float64))

# smooth-l1-zero-beta
x = ones(1, 1)
suite.call(F.smooth_l1_loss, x, x, beta=0)
suite.layer(nn.SmoothL1Loss, beta=0.0)(tensor([[0.16588302]]), tensor([[0.16588302]]))

# adaptive-softmax-width
suite.layer(nn.AdaptiveLogSoftmaxWithLoss, 1, 2, [1], div_value=0.1)(ones(1, 1), index)

# zero-width-initialisation
suite.layer(nn.AdaptiveLogSoftmaxWithLoss, 4, 3, [1, 2], dtype=float64)(ones(1, 4).double(), index)

# linear-bias-dtype-check
suite.call(F.linear, ones(1, 1, 1), ones(1), ones(1))
# linear-widening-bias
suite.call(F.linear, ones(1), ones(2, 1), ones(1, 2))

# lstm-packed-state-shape
packed = torch.nn.utils.rnn.pack_sequence([ones(1, 1)])
suite.layer(nn.LSTM, 1, 1)(packed, hx=(ones(1, 1, 1), ones(2, 1, 1)))
