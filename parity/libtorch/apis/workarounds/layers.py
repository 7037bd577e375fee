"""Workarounds for layers and functionals."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from parity.libtorch.apis.workarounds.workaround import sample, workaround

TABLE = sample(5, 3)
BAGS = torch.tensor([[0, 1], [2, 4]])


@workaround(
    "conv-same-padding-order",
    code="""
        // `options` are those of the module, with no padding.
        const auto kernel = *options.kernel_size(), dilation = *options.dilation();
        std::vector<int64_t> pads;
        for (int dim = kernel.size(); dim--;) {
          const int64_t total = dilation[dim] * (kernel[dim] - 1);
          pads.insert(pads.end(), {total / 2, total - total / 2});
        }
        x = torch::pad(x, pads, "reflect");""",
    around="nn::Conv2dOptions options(1, 2, {2, 5}); $code return nn::Conv2d(options)(x);",
    plain="options.padding(kSame).padding_mode(kReflect);",
)
def same_padding(x: Tensor = sample(1, 1, 4, 6)) -> Any:
    """Pad the input yourself, the last dimension first."""
    return nn.Conv2d(1, 2, (2, 5), padding="same", padding_mode="reflect")(x)


@workaround(
    "conv-transpose-unbatched-output-size",
    code="auto y = conv->forward(x.unsqueeze(0), sizes).squeeze(0);",
    around="""
        nn::ConvTranspose2d conv(nn::ConvTranspose2dOptions(1, 1, 2).stride(2));
        const std::vector<int64_t> sizes{5, 7}; $code return y;""",
    plain="auto y = conv->forward(x, sizes);",
)
def unbatched_output_size(x: Tensor = sample(1, 2, 3)) -> Any:
    """Add a batch dimension."""
    return nn.ConvTranspose2d(1, 1, 2, stride=2)(x, output_size=[5, 7])


@workaround(
    "conv-transpose-dilated-output-size",
    code="""
        conv->options.output_padding(0);
        conv->options.output_padding(size - conv(x).size(-1));
        auto y = conv(x);""",
    around="""
        nn::ConvTranspose1d conv(nn::ConvTranspose1dOptions(1, 1, 2).stride(3).dilation(2));
        const int64_t size = 10; $code return y;""",
    plain="auto y = conv->forward(x, std::vector{size});",
)
def dilated_output_size(x: Tensor = sample(1, 1, 3)) -> Any:
    """Leave output_size out, and set the output_padding that gives it."""
    return nn.ConvTranspose1d(1, 1, 2, stride=3, dilation=2)(x, output_size=[10])


@workaround(
    "dropout2d-rank",
    code="x = torch::feature_dropout(x, p, training);",
    around="const double p = 0.5; const bool training = true; $code return x;",
    plain="x = F::dropout2d(x, F::Dropout2dFuncOptions().p(p).training(training));",
)
def channels(x: Tensor = sample(4, 5, 2)) -> Any:
    """Call the operator, which drops along axis 1."""
    return F.dropout2d(x, 0.5)


@workaround(
    "embedding-bag-last-offset",
    code="options.include_last_offset(input.dim() == 1);",
    around="""
        auto options = F::EmbeddingBagFuncOptions().include_last_offset(true);
        $code return F::embedding_bag(input, table, options);""",
)
def last_offset(input: Tensor = BAGS, table: Tensor = TABLE) -> Any:
    """Set the option for a 1-D input only."""
    return F.embedding_bag(input, table, include_last_offset=True)


@workaround(
    "embedding-bag-pretrained-last-offset",
    code="bag->options.include_last_offset(true);",
    around="""
        const auto options = nn::EmbeddingBagFromPretrainedOptions().include_last_offset(true);
        auto bag = nn::EmbeddingBag::from_pretrained(table.detach(), options);
        $code return bag(input, offsets);""",
)
def pretrained_last_offset(
    input: Tensor = BAGS.flatten(), offsets: Tensor = torch.tensor([0, 1, 4]), table: Tensor = TABLE
) -> Any:
    """Set the option on the module afterwards."""
    return nn.EmbeddingBag.from_pretrained(table.detach(), include_last_offset=True)(input, offsets)


@workaround(
    "embedding-bag-padding-row",
    code="bag->weight.detach()[*bag->options.padding_idx()].zero_();",
    around="nn::EmbeddingBag bag(nn::EmbeddingBagOptions(3, 2).padding_idx(1)); $code return bag->weight;",
)
def padding_row() -> Any:
    """Zero the row after the construction."""
    return nn.EmbeddingBag(3, 2, padding_idx=1).weight


@workaround(
    "smooth-l1-zero-beta",
    code="auto loss = torch::l1_loss(input, target);",
    around="$code return loss;",
    plain="auto loss = F::smooth_l1_loss(input, target, F::SmoothL1LossFuncOptions().beta(0));",
)
def zero_beta(input: Tensor = TABLE, target: Tensor = TABLE.round().where(TABLE > 0, TABLE)) -> Any:
    """Call the L1 loss, as Python does."""
    return F.smooth_l1_loss(input, target, beta=0)


@workaround(
    "lp-pool-infinite-norm",
    code="auto y = torch::max_pool1d(x.abs(), kernel_size);",
    around="const int64_t kernel_size = 2; $code return y;",
    plain="auto y = F::lp_pool1d(x, F::LPPool1dFuncOptions(INFINITY, kernel_size));",
)
def largest_magnitude(x: Tensor = sample(1, 2, 4)) -> Any:
    """For a norm of +inf, pool the magnitudes by their maximum."""
    return F.lp_pool1d(x, torch.inf, 2)


@workaround(
    "orthogonal-default-dtype",
    code="""
        const auto usual = torch::get_default_dtype();
        torch::set_default_dtype(weight.dtype());
        torch::nn::init::orthogonal_(weight);
        torch::set_default_dtype(usual);""",
    around="auto weight = torch::empty({3, 3}, kDouble); $code return weight;",
    plain="nn::init::orthogonal_(weight);",
)
def orthogonal() -> Any:
    """Make the tensor's dtype the default one for that call."""
    return nn.init.orthogonal_(torch.empty(3, 3, dtype=torch.float64))


@workaround(
    "rnn-unbatched",
    code="auto output = std::get<0>(rnn(x.unsqueeze(1))).squeeze(1);",
    around="nn::GRU rnn(3, 2); $code return output;",
    plain="auto output = std::get<0>(rnn(x));",
)
def sequence(x: Tensor = TABLE) -> Any:
    """Add a batch dimension, which comes second unless batch_first is set."""
    return nn.GRU(3, 2)(x)[0]


@workaround(
    "rnn-cell-unbatched-without-state",
    "unfold-unbatched",
    "nll-loss-unbatched",
    code="auto y = layer(x.unsqueeze(0)).squeeze(0);",
    around="nn::GRUCell layer(3, 2); $code return y;",
    plain="auto y = layer(x);",
)
def one_sample(x: Tensor = TABLE[0]) -> Any:
    """Add a batch dimension to each input."""
    return nn.GRUCell(3, 2)(x)


@workaround(
    "max-unpool-spatial-output-size",
    code="sizes.insert(sizes.begin(), {x.size(0), x.size(1)});",
    around="""
        std::vector<int64_t> sizes{5};
        $code return F::max_unpool1d(x, indices, F::MaxUnpool1dFuncOptions(2).output_size(sizes));""",
)
def unpooled_size(x: Tensor = sample(1, 1, 2), indices: Tensor = torch.tensor([[[0, 3]]])) -> Any:
    """Give the sizes of the batch and the channels too."""
    return F.max_unpool1d(x, indices, [2], output_size=[5])
