"""The first held-out set: right and wrong ports, model-labelled against float64."""

import math
import zlib
from typing import NamedTuple

import torch
from torch import nn
from torch.nn import functional as F

import parity

F32, F16, BF16 = torch.float32, torch.float16, torch.bfloat16
CPP_DTYPES = {F32: "torch::kFloat", F16: "torch::kHalf", BF16: "torch::kBFloat16"}

suite = parity.Suite(cpp="ports.h")


class Draw:
    """Seeded inputs in one dtype. Calling it gives normal values at the case's scale."""

    def __init__(self, name, dtype, scale):
        self.generator = torch.Generator().manual_seed(zlib.crc32(name.encode()))
        self.dtype, self.scale = dtype, scale

    def __call__(self, *shape, times=1.0, mean=0.0):
        return self.normal(*shape, std=self.scale * times, mean=self.scale * mean)

    def normal(self, *shape, std=1.0, mean=0.0):
        return (torch.randn(shape, generator=self.generator) * std + mean).to(self.dtype)

    def uniform(self, *shape, low=0.0, high=1.0):
        return (torch.rand(shape, generator=self.generator) * (high - low) + low).to(self.dtype)

    def integers(self, high, *shape):
        return torch.randint(high, shape, generator=self.generator)


def full_name(name, dtype):
    return f"{name}_{str(dtype).removeprefix('torch.')}"


def build(original, dtype):
    """A seeded module, with no parameter left at ones or zeros."""
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(zlib.crc32(original.__name__.encode()))
        made = original()
        for tensor in made.parameters():
            if tensor.min() == tensor.max():
                tensor.add_(0.2 * torch.randn_like(tensor))
    return made.to(dtype)


def cpp_module(original, dtype, fault):
    return f"port::make<port::{original.__name__}>({CPP_DTYPES[dtype]}, port::Fault::{fault})"


def function(original, arguments):
    """Returns what declares a case of `original` against the port of the same name."""

    def declare(name, dtype, fault="none", scale=1.0, allow=()):
        draw = Draw(name, dtype, scale)
        inputs = [arguments(draw) for _ in range(2)]
        names = [f"a{i}" for i in range(len(inputs[0]))]
        typed = ", ".join(f"torch::Tensor {each}" for each in names)
        call = f"port::{original.__name__}({', '.join(names)}, port::Fault::{fault})"
        cpp = f"[]({typed}) {{ return {call}; }}"
        suite.function(full_name(name, dtype), python=original, cpp=cpp, inputs=inputs, allow=allow)

    return declare


def module(original, arguments, mode="eval"):
    def declare(name, dtype, fault="none", scale=1.0):
        draw = Draw(name, dtype, scale)
        suite.module(
            full_name(name, dtype),
            python=lambda: build(original, dtype),
            cpp=cpp_module(original, dtype, fault),
            inputs=[arguments(draw) for _ in range(2)],
            modes=[mode],
        )

    return declare


def trace(original, calls):
    def declare(name, dtype, fault="none", scale=1.0):
        if issubclass(original, nn.Module):
            python, cpp = lambda: build(original, dtype), cpp_module(original, dtype, fault)
        else:
            python, cpp = original, f"port::{original.__name__}{{port::Fault::{fault}}}"
        steps = calls(Draw(name, dtype, scale))
        suite.trace(full_name(name, dtype), python=python, cpp=cpp, calls=steps)

    return declare


# Functions


def log_sum_exp(x):
    return x.logsumexp(1)


case = function(log_sum_exp, lambda r: (r(24, 260),))
case("right_online_log_sum_exp", F16, scale=3)
# The last, partial block is skipped.
case("wrong_log_sum_exp_tail", BF16, "tail")


def bias_gelu(x, bias):
    return F.gelu(x + bias)


case = function(bias_gelu, lambda r: (r(16, 64), r(64, times=0.3)))
case("right_gelu_by_erfc", F32, scale=2)
# The tanh approximation stands for the exact GELU.
case("wrong_gelu_tanh", F32, "related")
# The sigmoid approximation stands for the exact GELU.
case("wrong_gelu_sigmoid", F16, "constant")


def layer_norm(x, gain, bias):
    return F.layer_norm(x, x.shape[-1:], gain, bias)


case = function(layer_norm, lambda r: (r(12, 128, mean=0.5), r.normal(128, mean=1), r.normal(128)))
case("right_layer_norm_written_out", BF16, scale=300)
# The variance divides by n - 1.
case("wrong_layer_norm_unbiased", F16, "off_by_one", scale=20)
# Epsilon is added outside the root.
case("wrong_layer_norm_eps_outside", BF16, "eps", scale=5e-3)


def causal_attention(q, k, v):
    scores = q @ k.mT / math.sqrt(q.size(-1))
    future = torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1)
    return scores.masked_fill(future, -math.inf).softmax(-1) @ v


case = function(causal_attention, lambda r: (r(2, 2, 20, 24), r(2, 2, 20, 24), r(2, 2, 20, 24)))
case("right_fused_causal_attention", BF16)
case("right_fused_sharp_attention", F32, scale=4)
# The scale comes from the length, not from the width of a head.
case("wrong_attention_scale_dim", BF16, "dim")


def smoothed_loss(logits, target):
    return F.cross_entropy(logits, target, label_smoothing=0.1)


case = function(
    smoothed_loss, lambda r: (r(40, 200), r.integers(200, 40).index_fill(0, torch.tensor(7), -100))
)
case("right_smoothed_loss_written_out", F32, scale=3)
# The smoothing is spread over one class too few.
case("wrong_smoothing_classes", F32, "off_by_one")
# The mean counts the ignored row.
case("wrong_loss_counts_ignored", F16, "dim", scale=2)


def distances(a, b):
    return (a[:, None] - b).norm(dim=-1)


case = function(distances, lambda r: (r(12, 65), r(14, 65)))
case("right_distances_in_loops", F32, scale=1e4)
# The unrolled loop leaves out the last feature.
case("wrong_distances_remainder", F16, "tail", scale=0.01)


class Moments(NamedTuple):
    mean: torch.Tensor
    var: torch.Tensor


def moments(x):
    return Moments(x.mean(0), x.var(0))


case = function(moments, lambda r: (r(48, 32, mean=30),))
case("right_welford_moments", F16)
# The variance is E[x^2] - E[x]^2, which cancels.
case("wrong_moments_cancel", F32, "precision", scale=10)


@torch.no_grad()
def clip_together(a, b):
    norm = torch.cat([a.flatten(), b.flatten()]).norm()
    factor = (1 / (norm + 1e-6)).clamp(max=1)
    a.mul_(factor)
    b.mul_(factor)
    return norm


case = function(clip_together, lambda r: (r(16, 24), r(24)))
case("right_clip_in_place", BF16, scale=50)
# The second argument is rebound, not updated.
case("wrong_clip_rebinds", BF16, "stale", scale=0.055)


def mish(x):
    return F.mish(x)


case = function(mish, lambda r: (r(20, 50),))
case("right_mish_own_backward", F16, scale=3)
# The backward has 1 - tanh for 1 - tanh^2.
case("wrong_mish_backward", BF16, "gradient")


def rotary(x):
    length, width = x.shape
    rates = 1e4 ** (-torch.arange(0, width, 2).float() / width)
    angles = torch.outer(torch.arange(length).float(), rates)
    pairs = torch.view_as_complex(x.float().reshape(length, -1, 2))
    turned = pairs * torch.polar(torch.ones_like(angles), angles)
    return torch.view_as_real(turned).flatten(1).to(x.dtype)


case = function(rotary, lambda r: (r(96, 16),))
case("right_rotary_real", F16, scale=100)
case("right_rotary_exact_angles", F32, scale=1e-3)
# The angles are rounded to the input's dtype.
case("wrong_rotary_low_angles", BF16, "precision")


def gumbel_softmax(logits):
    noise = -(-torch.rand(logits.shape).clamp(min=1e-9).log()).log()
    return ((logits + noise.to(logits.dtype)) / 0.7).softmax(1)


case = function(gumbel_softmax, lambda r: (r(32, 20),))
case("right_gumbel_same_draws", BF16)
# One row of noise serves the whole batch.
case("wrong_gumbel_shared_noise", F32, "draws")


def hardest_triplet(anchor, positive):
    scores = anchor @ positive.T
    others = scores.masked_fill(torch.eye(len(scores), dtype=torch.bool), -math.inf)
    return F.relu(0.2 + others.max(1).values - scores.diagonal())


case = function(hardest_triplet, lambda r: (r(24, 16), r(24, 16)))
case("right_triplet_by_gather", F16, scale=0.25)
# No gradient reaches the hardest negative.
case("wrong_triplet_detached", F16, "gradient", scale=0.25)


def upsample(x):
    return F.interpolate(x, scale_factor=2, mode="bilinear")


case = function(upsample, lambda r: (r(1, 2, 14, 18),))
case("right_upsample_by_matrices", BF16, scale=1e-4)
# The far edges blend with zero, not with themselves.
case("wrong_upsample_edge", F32, "tail", scale=1e-6)


@torch.no_grad()
def blend_into(out, a, b):
    out.copy_(0.7 * a + 0.3 * b)


case = function(blend_into, lambda r: (r(30, 67), r(30, 67), r(30, 67)))
# The port calls `view(-1)`, which throws for a tensor that is not contiguous.
case("right_blend_out_parameter", F32, scale=1e6, allow="layout")
# The last element is never written.
case("wrong_blend_last_element", F16, "element", scale=2e-3)


# Modules


class ConvNorm(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(4, 12, 3, padding=1)
        self.norm = nn.BatchNorm2d(12, eps=1e-3)
        self.norm.running_mean.normal_(0, 0.3)
        self.norm.running_var.uniform_(0.4, 1.5)

    def forward(self, x):
        return self.norm(self.conv(x))


case = module(ConvNorm, lambda r: (r(2, 4, 8, 8),))
case("right_folded_batch_norm", F16)
case("right_folded_batch_norm_large", F32, scale=255)
# The fold uses the default epsilon.
case("wrong_fold_eps", F32, "eps")
# The fold does not scale the convolution's bias.
case("wrong_fold_bias", BF16, "dropped")


class BatchNorm(nn.BatchNorm1d):
    def __init__(self):
        super().__init__(24)
        self.running_mean.normal_(0, 0.3)
        self.running_var.uniform_(0.4, 1.5)


case = module(BatchNorm, lambda r: (r(32, 24, mean=1),), "train")
case("right_batch_norm_written_out", F32, scale=5)
# The running variance takes the biased estimate.
case("wrong_running_var_biased", F16, "stale", scale=2)
# The batch's variance is a constant in the backward.
case("wrong_batch_variance_detached", BF16, "gradient")


class SelfAttention(nn.Module):
    def __init__(self):
        super().__init__()
        self.query = nn.Linear(32, 32)
        self.key = nn.Linear(32, 32, bias=False)
        self.value = nn.Linear(32, 32)
        self.out = nn.Linear(32, 32)

    def forward(self, x):
        layers = self.query, self.key, self.value
        q, k, v = (layer(x).unflatten(2, (4, 8)).transpose(1, 2) for layer in layers)
        mixed = (q @ k.mT / math.sqrt(8)).softmax(-1) @ v
        return self.out(mixed.transpose(1, 2).flatten(2))


case = module(SelfAttention, lambda r: (r(2, 12, 32),))
case("right_packed_projections", F16, scale=2)
# The query's bias is packed into the key's place.
case("wrong_packed_bias_order", F16, "order")


class Gru(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.GRUCell(10, 16)

    def forward(self, x):
        states = [None]
        for step in x:
            states.append(self.cell(step, states[-1]))
        return torch.stack(states[1:])


case = module(Gru, lambda r: (r(12, 4, 10),))
case("right_gru_written_out", BF16)
# The reset gate does not cover the hidden bias.
case("wrong_gru_reset_bias", BF16, "order")


class DropoutMlp(nn.Module):
    def __init__(self):
        super().__init__()
        self.up = nn.Linear(24, 64)
        self.drop = nn.Dropout(0.1)
        self.down = nn.Linear(64, 24)

    def forward(self, x):
        return x + self.down(self.drop(self.up(x).relu()))


case = module(DropoutMlp, lambda r: (r(16, 24),), "train")
case("right_dropout_scale_folded", BF16)
# The survivors are scaled by 1 + p, not by 1 / (1 - p).
case("wrong_dropout_rescale", F16, "constant")


class RmsNorm(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(96))

    def forward(self, x):
        wide = x.float()
        return self.weight * (wide * (wide.pow(2).mean(-1, True) + 1e-6).rsqrt()).to(x.dtype)


case = module(RmsNorm, lambda r: (r(10, 96),))
case("right_rms_norm_one_cast", F16, scale=500)
# Without the upcast, a few squares overflow.
case("wrong_rms_norm_no_upcast", F16, "precision", scale=90)
# Epsilon is ten times too large.
case("wrong_rms_norm_eps", F32, "eps", scale=0.5)


class PatchEmbedding(nn.Module):
    def __init__(self):
        super().__init__()
        self.position = nn.Parameter(0.02 * torch.randn(16, 20))
        self.project = nn.Conv2d(3, 20, 4, stride=4)

    def forward(self, x):
        return self.project(x).flatten(2).mT + self.position


case = module(PatchEmbedding, lambda r: (r(3, 3, 16, 16),))
case("right_patches_by_matmul", F32, scale=100)
# The last patch takes the position of the one before.
case("wrong_last_position", BF16, "tail")


class SqueezeExcite(nn.Module):
    def __init__(self):
        super().__init__()
        self.squeeze = nn.Conv2d(16, 8, 1)
        self.excite = nn.Conv2d(8, 16, 1)

    def forward(self, x):
        return x * self.excite(self.squeeze(F.adaptive_avg_pool2d(x, 1)).relu()).sigmoid()


case = module(SqueezeExcite, lambda r: (r(4, 16, 5, 5, mean=0.5),))
case("right_excite_by_linear", BF16, scale=2)
# The gate is a hard sigmoid.
case("wrong_excite_hard_sigmoid", BF16, "related", scale=2)
# No gradient flows back through the pooling.
case("wrong_excite_pool_detached", F32, "gradient", scale=1e-2)


class LowRank(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.Parameter(0.1 * torch.randn(4, 48))
        self.up = nn.Parameter(0.05 * torch.randn(40, 4))
        self.base = nn.Linear(48, 40)

    def forward(self, x):
        return self.base(x) + 1.5 * (x @ self.down.T @ self.up.T)


case = module(LowRank, lambda r: (r(12, 48),))
case("right_merged_adapter", BF16, scale=1e3)
# The merged weight passes through float16.
case("wrong_adapter_through_half", F32, "precision")


class GroupNormSilu(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.GroupNorm(4, 16, eps=1e-6)

    def forward(self, x):
        return F.silu(self.norm(x))


case = module(GroupNormSilu, lambda r: (r(3, 16, 20),))
case("right_group_norm_written_out", F32, scale=1e-3)
# Epsilon is the default, not the original's.
case("wrong_group_norm_eps", F16, "eps", scale=0.02)


class BagOfWords(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(30, 16, padding_idx=0)

    def forward(self, ids):
        return self.words(ids).sum(1) / (ids != 0).sum(1, True)


case = module(BagOfWords, lambda r: (r.integers(30, 8, 25),))
case("right_bag_by_counts", F16)
# The mean counts the padding.
case("wrong_bag_counts_padding", BF16, "dim")


class ConvPool(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 8, 3, padding=1)

    def forward(self, x):
        return F.max_pool2d(F.leaky_relu(self.conv(x), 0.02), 2)


case = module(ConvPool, lambda r: (r(2, 3, 12, 12),))
case("right_pool_first_channels_last", F32)
# The negative slope is the default.
case("wrong_leaky_slope", F32, "constant", scale=30)


class Latent(NamedTuple):
    sample: torch.Tensor
    divergence: torch.Tensor


class Variational(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(20, 24)

    def forward(self, x):
        mean, log_var = self.head(x).chunk(2, 1)
        sample = mean + (0.5 * log_var).exp() * torch.randn(mean.shape).to(x.dtype)
        return Latent(sample, -0.5 * (1 + log_var - mean**2 - log_var.exp()).sum(1))


case = module(Variational, lambda r: (r(16, 20),), "train")
case("right_reparameterized", F16)
# Every row gets the same noise.
case("wrong_latent_shared_noise", F32, "draws")


# Traces


class DebiasedAverage:
    def __init__(self):
        self.biased, self.steps = 0, 0

    def update(self, x):
        self.steps += 1
        self.biased = 0.9 * self.biased + 0.1 * x
        return self.biased / (1 - 0.9**self.steps)


case = trace(DebiasedAverage, lambda r: [("update", r(64, mean=1)) for _ in range(40)])
case("right_average_by_lerp", BF16, scale=1e-3)
# The correction counts one step too many.
case("wrong_debias_step", BF16, "off_by_one", scale=1e-6)


class Adam:
    def load(self, initial):
        self.weight = initial.clone()
        self.optimizer = torch.optim.Adam([self.weight], lr=0.01, betas=(0.9, 0.99))

    def step(self, grad):
        self.weight.grad = grad.clone()
        self.optimizer.step()
        return self.weight.clone()


case = trace(
    Adam, lambda r: [("load", r.normal(80, std=0.1))] + [("step", r(80)) for _ in range(30)]
)
case("right_adam_folded_corrections", F32, scale=1e-6)
case("right_adam_wide_moments", BF16)
# Epsilon is added before the second moment is corrected.
case("wrong_adam_eps_hat", F32, "eps", scale=1e-3)
# The second beta is the default.
case("wrong_adam_beta", F32, "constant")


class Standardizer:
    def __init__(self):
        self.batches = []

    def observe(self, batch):
        self.batches.append(batch.clone())
        seen = torch.cat(self.batches)
        return (batch - seen.mean(0)) / seen.std(0)


case = trace(Standardizer, lambda r: [("observe", r(24, 10, mean=2)) for _ in range(12)])
case("right_merged_moments", F16, scale=40)
# The merge leaves out the gap between the means.
case("wrong_merge_cross_term", F16, "dropped", scale=40)


class WindowCache:
    def __init__(self):
        self.keys, self.values = [], []

    def attend(self, q, k, v):
        self.keys, self.values = [*self.keys, k.clone()][-12:], [*self.values, v.clone()][-12:]
        weights = (torch.stack(self.keys) @ q / math.sqrt(len(q))).softmax(0)
        return weights @ torch.stack(self.values)


case = trace(WindowCache, lambda r: [("attend", r(48), r(48), r(48)) for _ in range(24)])
case("right_ring_cache", F16)
# The window holds one token too many.
case("wrong_cache_window", BF16, "off_by_one")


class Regression:
    def load(self, initial):
        self.weight = initial.clone().requires_grad_()
        self.optimizer = torch.optim.SGD([self.weight], lr=0.1, momentum=0.8, nesterov=True)

    @torch.enable_grad()
    def fit(self, x, y):
        self.optimizer.zero_grad()
        F.mse_loss(x @ self.weight, y).backward()
        self.optimizer.step()
        return self.weight.detach().clone()


case = trace(
    Regression,
    lambda r: [("load", r(12, 6))] + [("fit", r.normal(32, 12), r(32, 6)) for _ in range(25)],
)
case("right_regression_closed_gradient", F32, scale=100)
# The momentum is plain, not Nesterov's.
case("wrong_plain_momentum", BF16, "related")


class MovingAverage:
    def __init__(self):
        self.window = []

    def push(self, x):
        self.window = [*self.window, x.clone()][-6:]
        return torch.stack(self.window).mean(0)


case = trace(MovingAverage, lambda r: [("push", r(40, mean=3)) for _ in range(150)])
case("right_running_window_sum", F32, scale=1e5)
# The running sum is kept in the input's dtype, and drifts.
case("wrong_window_sum_drifts", F16, "precision")


class StreamingFilter:
    def load(self, kernel):
        self.kernel, self.history = kernel.clone(), kernel.new_zeros(len(kernel) - 1)

    def process(self, chunk):
        signal = torch.cat([self.history, chunk])
        self.history = signal[len(chunk) :]
        return F.conv1d(signal[None, None], self.kernel[None, None])[0, 0]


case = trace(
    StreamingFilter,
    lambda r: [("load", r.normal(9, std=0.3))] + [("process", r(200)) for _ in range(6)],
)
case("right_filter_in_loops", F32, scale=3e4)
# The oldest sample is lost between chunks.
case("wrong_filter_history", F16, "element", scale=1e-2)


class Estimate(NamedTuple):
    mean: torch.Tensor
    var: torch.Tensor


class Kalman:
    def __init__(self):
        self.state = None

    def observe(self, z, noise):
        mean, var = self.state or (torch.zeros_like(z), torch.ones_like(z))
        mean, var = 0.98 * mean, 0.98**2 * var + 0.05
        gain = var / (var + noise)
        self.state = Estimate(mean + gain * (z - mean), (1 - gain) * var)
        return self.state


case = trace(
    Kalman, lambda r: [("observe", r(48), r.uniform(48, low=0.5, high=2)) for _ in range(30)]
)
case("right_kalman_information_form", F16, scale=10)
# The variance decays by the factor, not by its square.
case("wrong_kalman_decay", F16, "constant")


class Langevin:
    def load(self, initial):
        self.position = initial.clone()

    def step(self, centre):
        noise = torch.randn(self.position.shape).to(centre.dtype)
        self.position = self.position - 0.05 * (self.position - centre) + math.sqrt(0.1) * noise
        return self.position


case = trace(Langevin, lambda r: [("load", r(64))] + [("step", r(64)) for _ in range(20)])
case("right_langevin_same_draws", BF16)
# The first step's noise is used at every step.
case("wrong_langevin_noise_reused", BF16, "draws")
# The root of the step is cut to three digits.
case("wrong_langevin_short_constant", F32, "constant")


class ErrorMeter:
    def __init__(self):
        self.errors = []

    def add(self, guess, truth):
        self.errors.append((guess - truth).abs().float())

    def result(self):
        return torch.cat(self.errors).mean(0)


case = trace(
    ErrorMeter,
    lambda r: [*[("add", r(n, 16), r(n, 16)) for n in [8] * 60 + [5]], ("result",)],
)
case("right_meter_running_total", BF16)
# The total is kept in the input's dtype.
case("wrong_meter_low_total", BF16, "precision")
# The short last batch weighs as much as the others.
case("wrong_meter_mean_of_means", F32, "related", scale=1e-4)


class PowerIteration:
    def load(self, initial):
        self.left = initial.clone()

    def normalize(self, weight):
        right = F.normalize(weight.T @ self.left, dim=0)
        self.left = F.normalize(weight @ right, dim=0)
        return weight / (self.left @ weight @ right)


case = trace(PowerIteration, lambda r: [("load", r.normal(16))] + [("normalize", r(16, 20))] * 10)
case("right_power_iteration_one_norm", F16, scale=0.05)
# The vector is never stored, so the estimate does not improve.
case("wrong_power_iteration_stale", F32, "stale", scale=50)


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden = nn.Linear(12, 24)
        self.scores = nn.Linear(24, 16)

    @torch.enable_grad()
    def fit(self, x, labels):
        optimizer = torch.optim.SGD(self.parameters(), lr=0.2, weight_decay=0.01)
        logits = self.scores(self.hidden(x).relu())
        F.cross_entropy(logits, labels).backward()
        optimizer.step()
        optimizer.zero_grad()
        return logits.detach()


case = trace(Classifier, lambda r: [("fit", r(16, 12), r.integers(16, 16)) for _ in range(15)])
case("right_backprop_by_hand", F32)
# The biases escape the weight decay.
case("wrong_bias_not_decayed", F32, "dropped")
