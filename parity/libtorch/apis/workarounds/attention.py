"""Workarounds for attention."""

from typing import Any

import torch
from torch import Tensor, nn

from parity.libtorch.apis.workarounds.workaround import sample, workaround

X = sample(3, 2, 4)
CAUSAL = torch.ones(3, 3, dtype=torch.bool).triu(1)
ON_THE_LEFT = torch.tensor([[True, False, False], [False, False, False]])
_MODULE = "nn::MultiheadAttention attention(4, 2);"


@workaround(
    "attention-bool-mask",
    code="mask = torch::zeros(mask.sizes(), query.options()).masked_fill(mask, -INFINITY);",
    around=f"{_MODULE} $code return std::get<0>(attention(query, query, query, Tensor(), true, mask));",
)
def bool_mask(query: Tensor = X, mask: Tensor = CAUSAL) -> Any:
    """Turn the mask into one of zeros and -inf."""
    return nn.MultiheadAttention(4, 2)(query, query, query, attn_mask=mask)[0]


@workaround(
    "attention-float-padding-mask",
    code="padding = padding.isneginf();",
    around=f"{_MODULE} $code return std::get<0>(attention(query, query, query, padding));",
)
def float_padding(query: Tensor = X, padding: Tensor = (~ON_THE_LEFT).log()) -> Any:
    """If the mask holds only zeros and -inf, turn it into a bool one."""
    return nn.MultiheadAttention(4, 2)(query, query, query, padding.detach())[0]


@workaround(
    "attention-unbatched",
    code="""
        query = query.unsqueeze(1);
        auto output = std::get<0>(attention(query, query, query)).squeeze(1);""",
    around=f"{_MODULE} $code return output;",
    plain="auto output = std::get<0>(attention(query, query, query));",
)
def unbatched(query: Tensor = X[:, 0]) -> Any:
    """Add a batch dimension of size one, which comes second."""
    return nn.MultiheadAttention(4, 2)(query, query, query)[0]


@workaround(
    "attention-all-padding",
    "attention-half-overflow",
    "attention-half-padding-mask",
    "attention-mask-for-each-head",
    "attention-equal-inputs",
    "attention-key-and-value-widths",
    code="""
        const auto weights = attention->in_proj_weight.defined()
            ? attention->in_proj_weight.chunk(3)
            : std::vector{attention->q_proj_weight, attention->k_proj_weight, attention->v_proj_weight};
        const auto biases = attention->in_proj_bias.chunk(3);
        const auto heads = [&](const torch::Tensor& x, int n) {  // [batch, head, position, width]
          return torch::linear(x, weights[n], biases[n]).unflatten(2, {-1, attention->head_dim}).permute({1, 2, 0, 3});
        };
        const auto allowed = ~(mask | padding.unsqueeze(1).unsqueeze(1));  // of two bool masks
        const auto mixed = torch::scaled_dot_product_attention(heads(query, 0), heads(key, 1), heads(value, 2), allowed);
        auto output = attention->out_proj(mixed.permute({2, 0, 1, 3}).flatten(2));""",
    around=f"{_MODULE} $code return output;",
    plain="auto output = std::get<0>(attention(query, key, value, padding, false, (~mask).log()));",
)
def fused(
    query: Tensor = X,
    key: Tensor = X.clone(),
    value: Tensor = X.clone(),
    mask: Tensor = CAUSAL,
    padding: Tensor = ON_THE_LEFT,
) -> Any:
    """Keep the module for its weights, and call the fused kernel as Python does."""
    return nn.MultiheadAttention(4, 2)(query, key, value, padding, False, mask)[0]
