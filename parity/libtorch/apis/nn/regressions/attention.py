"""Regression samples of attention and the transformers, where one cause shows in up to 7 APIs."""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, bfloat16, float16, inf, nan, nn, ones, tensor, zeros

import parity
from parity.libtorch.apis.regressions import Regressions

suite = Regressions()

# Each takes the module's options, and then its inputs.
Attention = partial(suite.layer, nn.MultiheadAttention, num_heads=1)
Transformer = partial(suite.layer, nn.Transformer, nhead=1)
ShallowTransformer = partial(suite.layer, nn.Transformer, 1, 1, 1, 1)
EncoderLayer = partial(suite.layer, nn.TransformerEncoderLayer, nhead=1)
DecoderLayer = partial(suite.layer, nn.TransformerDecoderLayer, nhead=1)
Encoder = partial(suite.layer, nn.TransformerEncoder, num_layers=1)
Decoder = partial(suite.layer, nn.TransformerDecoder, num_layers=1)
encoding = nn.TransformerEncoderLayer(4, 2, 6, 0.0)
wide_encoding = nn.TransformerEncoderLayer(4, 2, 16, 0.0)
decoding = nn.TransformerDecoderLayer(4, 2, 6, 0.0, "gelu")

x1, x4 = ones(1, 1, 1), ones(1, 1, 4)
padded, unpadded = tensor([[True]]), tensor([[False]])


def copies(like: Tensor, count: int = 3) -> list[Tensor]:
    """Makes separate tensors, since attention takes other paths for one that is given twice."""
    return [like.clone() for _ in range(count)]


def functional(query: Tensor, key: Tensor, value: Tensor, **given: Any) -> None:
    """Adds a call with one head, and weights of ones."""
    width = query.shape[-1]
    usual = {
        "embed_dim_to_check": width,
        "num_heads": 1,
        "add_zero_attn": False,
        "dropout_p": 0.0,
        "in_proj_weight": query.new_ones(3 * width, width),
        "in_proj_bias": query.new_ones(3 * width),
        "bias_k": None,
        "bias_v": None,
        "out_proj_weight": query.new_ones(1, width),
        "out_proj_bias": query.new_ones(1),
    }
    suite.call(F.multi_head_attention_forward, query, key, value, **usual | given)


# attention-equal-inputs
x = x1.double()
Attention(1)(x1, x, x)
x = tensor([[[1.0113014, -1.324336, 1.5142106, -1.3930545]]])
functional(x.clone(), x, x)

# attention-all-padding
second = tensor([[False], [True]])
functional(*copies(ones(1, 2, 4)), key_padding_mask=second)
Attention(1)(*copies(x1, 2), -x1, key_padding_mask=padded)
Transformer(1)(*copies(x1, 2), src_key_padding_mask=padded)
Encoder(encoding)(ones(1, 2, 4), src_key_padding_mask=second)
EncoderLayer(1)(x1, src_key_padding_mask=padded)
Decoder(decoding)(*copies(x4, 2), memory_key_padding_mask=padded)
DecoderLayer(1)(*copies(x1, 2), tgt_key_padding_mask=padded)

# attention-padding-overwrites
x, mask, second = tensor([[[1.0]], [[nan]]]), ones(2, 2), tensor([[False, True]])
rows = [-inf, 0.6, -0.1, -inf, -1, -0.3, -inf, 1.1], [0.4, -inf, -1.1, -0.8, -inf, 0, 0.6, -inf]
padding = tensor([[False, False], [True, False]])
functional(ones(1, 2, 4), ones(2, 2, 4), tensor(rows).view(2, 2, 4), key_padding_mask=padding)
Attention(1)(x1, x, ones(2, 1, 1), key_padding_mask=second)
Attention(1)(x1, *copies(ones(2, 1, 1), 2), attn_mask=tensor([[0, inf]]), key_padding_mask=second)
ShallowTransformer()(x, x, mask, src_key_padding_mask=second)
Encoder(nn.TransformerEncoderLayer(1, 1))(x, mask, src_key_padding_mask=second)
EncoderLayer(1)(x, mask, src_key_padding_mask=second)
memory = tensor([[[1e4, inf, inf, 1e4], [inf, inf, 1e4, inf]]])
Decoder(decoding)(ones(2, 2, 4), memory, mask, tgt_key_padding_mask=tensor([[True, False]] * 2))
third = tensor([[False, False, True]])
DecoderLayer(1)(ones(3, 1, 1), x1 * inf, ones(3, 3), tgt_key_padding_mask=third)

# attention-no-keys
x, keys = x1 * inf, ones(0, 1, 1)
functional(x, keys, keys, need_weights=False)
Attention(1)(x, keys, keys, need_weights=False)
ShallowTransformer()(keys, x)
Decoder(decoding)(tensor([[[-inf, 0.1, -0.9, -inf]]]), ones(0, 1, 4))
DecoderLayer(1)(x, keys)

# attention-half-overflow, which depends on the weights and so on the seed
x, row = tensor([[[-1e4]]]).half(), tensor([[[-1e4, -4.0, -6.8, -1e4]]]).half()
functional(x, x, x, need_weights=False)
Attention(1, dtype=float16)(x, x, x, need_weights=False, name="MultiheadAttention_8214")
ShallowTransformer(dtype=float16)(x, x, name="Transformer_8214")
Encoder(wide_encoding, dtype=float16)(row, name="TransformerEncoder_0162")
EncoderLayer(1, dtype=float16)(x, name="TransformerEncoderLayer_8214")
Decoder(nn.TransformerDecoderLayer(1, 1), dtype=float16)(x, x, name="TransformerDecoder_4399")
DecoderLayer(1, dtype=float16)(x, x1.half(), name="TransformerDecoderLayer_4399")

# attention-half-padding-mask
x, row = x1.bfloat16(), x4.bfloat16()
functional(*copies(row), key_padding_mask=unpadded)
Attention(1, dtype=bfloat16)(*copies(x), key_padding_mask=unpadded)
Transformer(1, dtype=bfloat16)(*copies(x, 2), src_key_padding_mask=unpadded)
Encoder(encoding, dtype=bfloat16)(row, src_key_padding_mask=unpadded)
EncoderLayer(1, dtype=bfloat16)(x, src_key_padding_mask=unpadded)
Decoder(decoding, dtype=bfloat16)(*copies(row, 2), tgt_key_padding_mask=padded.bfloat16())
DecoderLayer(1, dtype=bfloat16)(*copies(x, 2), memory_key_padding_mask=unpadded)

# attention-empty
x, row = ones(1, 0, 1), ones(1, 0, 4)
functional(*copies(x))
Attention(1)(x, x, x)
Transformer(1)(*copies(x, 2))
Encoder(wide_encoding)(row)
EncoderLayer(1)(x)
Decoder(decoding)(*copies(row, 2))
DecoderLayer(1)(*copies(x, 2))

# transformer-initial-draws
Transformer(1)(*copies(x.double(), 2))

# attention-empty-check
x, padding = ones(0, 2, 2), ones(2, 0).bool()
square = {"out_proj_weight": ones(2, 2), "out_proj_bias": ones(2)}
functional(x, x, x, **square, training=False, key_padding_mask=padding, need_weights=False)
Attention(2)(x, x, x, padding, need_weights=False)
Transformer(2)(*copies(x, 2), src_key_padding_mask=padding)
Encoder(nn.TransformerEncoderLayer(2, 1))(x, src_key_padding_mask=padding)
EncoderLayer(2)(x, src_key_padding_mask=padding)
DecoderLayer(2)(x, ones(1, 2, 2), tgt_key_padding_mask=padding)
empty = parity.call(ones(0, 1, 4).double(), x4.double(), tgt_key_padding_mask=ones(1, 0).bool())
suite.object("TransformerDecoder", decoding, 1, dtype=torch.float64)(("forward", empty))

# attention-mask-shape-check
functional(*copies(x4), attn_mask=ones(()))
Attention(1)(*copies(x1), attn_mask=tensor(False))
Attention(1)(x1, x1, x1, key_padding_mask=unpadded[None])
Transformer(1)(*copies(x1, 2), memory_mask=ones(1))
Encoder(encoding)(ones(2, 1, 4), mask=unpadded)
EncoderLayer(1)(x1, src_mask=ones(()))
Decoder(decoding)(*copies(x4, 2), tgt_mask=ones(1))
DecoderLayer(1)(*copies(x1, 2), tgt_mask=ones(()))

# attention-mask-dtype-check
mask = zeros(1, 1).long()
functional(*copies(x4), attn_mask=mask)
Attention(1, dtype=bfloat16)(*copies(x1.bfloat16()), attn_mask=ones(1, 1).double())
Transformer(1)(*copies(x1, 2), src_mask=mask)
Encoder(encoding)(x4, mask=mask)
EncoderLayer(1)(x1, src_mask=mask.int())
Decoder(decoding)(*copies(x4, 2), tgt_mask=mask.int())
DecoderLayer(1)(x1, x1, tgt_mask=mask)

# attention-batch-check
functional(x4, *copies(ones(1, 2, 4), 2))
Attention(2, kdim=1, vdim=1)(ones(1, 1, 2), *copies(ones(1, 2, 1), 2))
Decoder(decoding)(x4, ones(1, 2, 4))
DecoderLayer(2)(ones(1, 2, 2), ones(2, 1, 2))

# attention-rank-check
x = ones(1, 1, 1, 1)
Attention(1)(x1, x, x)

# attention-short-projection, which reads stale memory and so does not crash every time
for _ in range(8):
    functional(x1, x1, x1, in_proj_weight=ones(1, 1), in_proj_bias=ones(1))

# attention-bias-rank
x = ones(3, 2, 4)
functional(x, *copies(ones(2, 2, 4), 2), in_proj_bias=x)

# attention-complex
x, keys = x4.to(torch.complex128), ones(0, 1, 4, dtype=torch.complex128)
short = {"in_proj_weight": x.new_ones(10, 4), "in_proj_bias": x.new_ones(10)}
functional(x, *copies(keys, 2), **short, need_weights=False)

inputs = [*copies(ones(1, 2, 2), 2), torch.linspace(-1, 2, 4).view(1, 2, 2)]
biases = {"in_proj_bias": ones(5), "bias_k": ones(2), "bias_v": ones(2)}
# attention-negative-dropout
functional(*inputs, **biases, dropout_p=3.0, training=False)
# attention-bias-size-check
separate = {f"{name}_proj_weight": ones(2, 2) for name in "qkv"}
functional(*inputs, in_proj_bias=ones(5), use_separate_proj_weight=True, **separate)
# linear-bias-dtype-check
functional(*inputs, **biases, dropout_p=0.5, out_proj_bias=tensor([False]))

# decoder-copy-activation
x = torch.linspace(-1, 2, 4).view(1, 1, 4)
layer = nn.TransformerDecoderLayer(4, 1, 2, activation=nn.GELU())
Decoder(layer)(x, x)
suite.object("TransformerDecoderLayer", 4, 1, 2, dropout=0.0, activation=nn.GELU())(
    "clone", ("forward", x, x)
)

# attention-nan-scores
functional(x4, x4, x4, in_proj_bias=tensor([nan] + [1.0] * 11), need_weights=False)

# attention-broadcast-bias
x = tensor([[[nan, 0.0, 0.0, 0.0]]])
functional(x, x, x, in_proj_bias=ones(1))
