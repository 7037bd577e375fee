"""The second held-out set: right and wrong ports, model-labelled against float64."""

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

    def declare(name, dtype, fault="none", scale=1.0):
        draw = Draw(name, dtype, scale)
        inputs = [arguments(draw) for _ in range(2)]
        names = [f"a{i}" for i in range(len(inputs[0]))]
        typed = ", ".join(f"torch::Tensor {each}" for each in names)
        call = f"port::{original.__name__}({', '.join(names)}, port::Fault::{fault})"
        cpp = f"[]({typed}) {{ return {call}; }}"
        suite.function(full_name(name, dtype), python=original, cpp=cpp, inputs=inputs)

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
    def declare(name, dtype, fault="none", scale=1.0, allow=()):
        if issubclass(original, nn.Module):
            python, cpp = lambda: build(original, dtype), cpp_module(original, dtype, fault)
        else:
            python, cpp = original, f"port::{original.__name__}{{port::Fault::{fault}}}"
        steps = calls(Draw(name, dtype, scale))
        suite.trace(full_name(name, dtype), python=python, cpp=cpp, calls=steps, allow=allow)

    return declare


# Functions


def binary_loss(logits, target):
    return F.binary_cross_entropy_with_logits(logits, target, reduction="none")


case = function(binary_loss, lambda r: (r(16, 40), r.uniform(16, 40)))
case("right_binary_loss_stable_form", BF16, scale=20)
# The loss takes logs of probabilities with an epsilon, which saturate.
case("wrong_binary_loss_saturates", F16, "eps", scale=4.5)


def cosine_table(a, b):
    return F.normalize(a, dim=1) @ F.normalize(b, dim=1).T


case = function(cosine_table, lambda r: (r(14, 96), r(18, 96)))
case("right_cosine_divided_last", F16, scale=200)
# An epsilon is added to the product of small norms.
case("wrong_cosine_eps", F32, "eps", scale=1e-3)
# The norms are constants in the backward.
case("wrong_cosine_norms_detached", BF16, "gradient")


def discounted_returns(rewards):
    total, returns = 0, []
    for reward in reversed(rewards.unbind(1)):
        total = reward + 0.97 * total
        returns.append(total)
    return torch.stack(returns[::-1], 1)


case = function(discounted_returns, lambda r: (r(6, 72),))
case("right_returns_by_matrix", BF16, scale=10)
# Rewards beyond a horizon are cut off.
case("wrong_returns_horizon", F16, "tail", scale=1e-2)


def focal_loss(logits, target):
    p = logits.softmax(1).gather(1, target[:, None])[:, 0]
    return -((1 - p) ** 2) * p.log()


case = function(focal_loss, lambda r: (r(48, 10), r.integers(10, 48)))
case("right_focal_from_log_probability", F32, scale=2)
# The modulating factor is a constant in the backward.
case("wrong_focal_factor_detached", BF16, "gradient")


def overlaps(first, second):
    a, b = first[:, None], second[None]
    end = torch.minimum(a[..., :2] + a[..., 2:], b[..., :2] + b[..., 2:])
    shared = (end - torch.maximum(a[..., :2], b[..., :2])).clamp(min=0).prod(-1)
    return shared / (a[..., 2:].prod(-1) + b[..., 2:].prod(-1) - shared)


case = function(overlaps, lambda r: (r(15, 4, mean=4).abs(), r(20, 4, mean=4).abs()))
case("right_overlaps_in_loops", F16, scale=15)
# The intersection counts an extra pixel on each side.
case("wrong_overlaps_extra_pixel", F32, "off_by_one", scale=300)


def gram(features):
    return features.T @ features / len(features)


case = function(gram, lambda r: (r(600, 12),))
case("right_gram_in_blocks", F32, scale=1e5)
# The sum over rows is kept in the input's dtype.
case("wrong_gram_low_accumulator", BF16, "precision")


def legendre(x):
    return (63 * x**5 - 70 * x**3 + 15 * x) / 8


case = function(legendre, lambda r: (r.uniform(500, low=-1),))
case("right_legendre_by_horner", F16)
# Two digits of a coefficient are swapped.
case("wrong_legendre_digits", F16, "constant")


def segment_mean(x, segment):
    totals = x.new_zeros(10, x.size(1)).index_add(0, segment, x)
    return totals / segment.bincount(minlength=10).clamp(min=1)[:, None]


case = function(segment_mean, lambda r: (r(200, 8, mean=1), r.integers(9, 200)))
case("right_segments_by_matrix", F32, scale=1e-8)
# The last row belongs to no segment.
case("wrong_segments_last_row", BF16, "element", scale=1e-5)
# An epsilon on the counts stands for the clamp.
case("wrong_segments_eps", F32, "eps", scale=1e3)


def power_spectrum(frames):
    spectrum = torch.fft.rfft(frames.float() * torch.hann_window(frames.size(1)))
    return (spectrum.abs() ** 2).to(frames.dtype)


case = function(power_spectrum, lambda r: (r(10, 64),))
case("right_spectrum_by_matrix", F32, scale=1e-2)
# The window is symmetric, not periodic.
case("wrong_spectrum_window", BF16, "off_by_one", scale=1e3)


class Routing(NamedTuple):
    weights: torch.Tensor
    experts: torch.Tensor


def route(logits):
    experts = logits.topk(3, 1).indices
    weights = logits.softmax(1).gather(1, experts)
    return Routing(weights / weights.sum(1, True), experts)


case = function(route, lambda r: (r(30, 6),))
case("right_route_softmax_of_top", BF16, scale=2)
# The chosen weights are not normalized again.
case("wrong_route_not_normalized", F16, "dropped", scale=6)


def fake_quantize(x):
    levels = (x * 8).clamp(-16, 15)
    return (levels + (levels.round() - levels).detach()) / 8


case = function(fake_quantize, lambda r: (r(20, 40),))
# The gradient passes where the value was clipped.
case("wrong_quantize_gradient_unclipped", F32, "gradient", scale=0.8)
# The top level is one too high.
case("wrong_quantize_top_level", BF16, "off_by_one", scale=0.8)


def mixup(x):
    share = torch.rand(len(x), 1).to(x.dtype)
    return share * x + (1 - share) * x[torch.randperm(len(x))]


case = function(mixup, lambda r: (r(16, 30),))
case("right_mixup_by_lerp", F16, scale=100)
# The partners come from the inverse of the drawn permutation.
case("wrong_mixup_inverse_order", F16, "draws")


def ridge(x, y):
    wide = x.float()
    normal = wide.T @ wide + 0.1 * torch.eye(x.size(1))
    return torch.linalg.solve(normal, wide.T @ y.float()).to(x.dtype)


case = function(ridge, lambda r: (r(20, 14), r(20, 4)))
case("right_ridge_by_cholesky", F32, scale=10)
# The last coefficient is not regularized.
case("wrong_ridge_last_diagonal", F32, "element", scale=3)


@torch.no_grad()
def penalize_repeats(logits, seen):
    scores = logits.gather(1, seen)
    logits.scatter_(1, seen, torch.where(scores < 0, scores * 1.1, scores / 1.1))


case = function(penalize_repeats, lambda r: (r(4, 300), r.integers(300, 4, 30)))
case("right_penalty_in_loops", F32, scale=5)
# A token that was seen twice is penalized twice.
case("wrong_penalty_twice", F16, "order", scale=5)
# The result is never written back to the argument.
case("wrong_penalty_not_written", BF16, "stale", scale=5)


# Modules


class Lstm(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.LSTMCell(8, 16)

    def forward(self, x):
        state = None
        for step in x:
            state = self.cell(step, state)
        return state[0]


case = module(Lstm, lambda r: (r(10, 5, 8),))
case("right_lstm_one_matmul", F16)
# The hidden bias is left out.
case("wrong_lstm_one_bias", BF16, "dropped", scale=3)
# No gradient flows back through the cell's state.
case("wrong_lstm_cell_detached", F16, "gradient")


class GatedFeedForward(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate = nn.Linear(24, 48)
        self.up = nn.Linear(24, 48)
        self.down = nn.Linear(48, 24)

    def forward(self, x):
        return self.down(F.silu(self.gate(x)) * self.up(x))


case = module(GatedFeedForward, lambda r: (r(2, 9, 24),))
case("right_gate_and_up_packed", BF16, scale=8)
# Hard swish stands for SiLU.
case("wrong_gate_hard_swish", F16, "related", scale=10)


class Separable(nn.Module):
    def __init__(self):
        super().__init__()
        self.depth = nn.Conv1d(12, 12, 3, padding=2, dilation=2, groups=12, padding_mode="reflect")
        self.point = nn.Conv1d(12, 16, 1)

    def forward(self, x):
        return self.point(self.depth(x))


case = module(Separable, lambda r: (r(2, 12, 48),))
case("right_separable_as_one_kernel", F32, scale=1e3)
case("right_separable_small_signal", BF16, scale=1e-2)
# The edges are replicated, not reflected.
case("wrong_separable_padding", F32, "related", scale=1e-4)


class NormalizedLinear(nn.Module):
    def __init__(self):
        super().__init__()
        self.direction = nn.Parameter(torch.empty(32, 32).uniform_(-0.2, 0.2))
        self.length = nn.Parameter(torch.ones(32))

    def forward(self, x):
        return F.linear(x, self.length[:, None] * F.normalize(self.direction, dim=1))


case = module(NormalizedLinear, lambda r: (r(12, 32),))
case("right_weight_norm_on_output", F16, scale=0.02)
# The norms run over columns, not rows.
case("wrong_weight_norm_dim", BF16, "dim", scale=1e-4)
# The norms are constants in the backward.
case("wrong_weight_norm_detached", F32, "gradient", scale=1e-6)


class Modulation(nn.Module):
    def __init__(self):
        super().__init__()
        self.style = nn.Linear(10, 24)

    def forward(self, x, code):
        gain, shift = self.style(code)[..., None].chunk(2, 1)
        return F.instance_norm(x) * (1 + gain) + shift


case = module(Modulation, lambda r: (r(3, 12, 80, mean=0.5), r.normal(3, 10)))
case("right_modulation_as_one_affine", BF16, scale=50)
# The variance is the unbiased one.
case("wrong_instance_variance", F16, "off_by_one")


class DropPath(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(0.1 * torch.randn(20))
        self.branch = nn.Linear(20, 20)

    def forward(self, x):
        keep = (torch.rand(len(x), 1, 1) < 0.75).to(x.dtype)
        return x + self.gain * self.branch(x).tanh() * keep / 0.75


case = module(DropPath, lambda r: (r(16, 4, 20),), "train")
case("right_drop_path_by_where", F16)
# The kept branches are not scaled up.
case("wrong_drop_path_unscaled", BF16, "dropped")


class Experts(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(0.25 * torch.randn(4, 16, 16))
        self.router = nn.Linear(16, 4)

    def forward(self, x):
        share, chosen = self.router(x).softmax(1).max(1)
        return share[:, None] * (x[:, None] @ self.weight[chosen])[:, 0]


case = module(Experts, lambda r: (r(24, 16),))
case("right_experts_dispatched", F32, scale=2)
# A full expert drops its last tokens.
case("wrong_experts_capacity", F32, "tail")


class GraphConvolution(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = nn.Linear(12, 16)

    def forward(self, x, edges):
        ones = x.new_ones(edges.size(1))
        links = torch.eye(len(x)).to(x.dtype).index_put((edges[1], edges[0]), ones, accumulate=True)
        root = links.sum(1).rsqrt()
        return F.elu(self.mix(root[:, None] * links * root @ x))


case = module(GraphConvolution, lambda r: (r(20, 12), r.integers(20, 2, 70)))
case("right_graph_by_messages", BF16)
# The bias is added before the neighbours are summed.
case("wrong_graph_bias_first", F16, "order", scale=5)


class Upsampler(nn.Module):
    def __init__(self):
        super().__init__()
        self.up = nn.ConvTranspose1d(6, 8, 4, stride=2, padding=1)

    def forward(self, x):
        return self.up(x)


case = module(Upsampler, lambda r: (r(2, 6, 40),))
case("right_overlap_and_add", F16, scale=300)
# The last sample lacks the last frame's tail.
case("wrong_overlap_last_frame", BF16, "tail", scale=1e4)


class LinearAttention(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(16, 36)

    def forward(self, x):
        q, k, v = self.project(x).chunk(3, 1)
        weights = ((F.elu(q) + 1) @ (F.elu(k) + 1).T).tril()
        return weights / weights.sum(1, True) @ v


case = module(LinearAttention, lambda r: (r(28, 16),))
case("right_attention_by_prefix_sums", BF16)
# The denominator has an epsilon that the original lacks.
case("wrong_linear_attention_eps", F32, "eps")


class Whitening(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("centre", 0.3 * torch.randn(20))
        self.register_buffer("spread", 0.5 + torch.rand(20))
        self.out = nn.Linear(20, 12)

    def forward(self, x):
        if self.training:
            with torch.no_grad():
                self.centre.mul_(0.95).add_(0.05 * x.mean(0))
                self.spread.mul_(0.95).add_(0.05 * (x - self.centre).abs().mean(0))
        return self.out((x - self.centre) / self.spread)


case = module(Whitening, lambda r: (r(16, 20, mean=2),), "train")
case("right_whitening_folded", F32, scale=3)
# The spread is measured from the centre before its update.
case("wrong_whitening_old_centre", F16, "stale", scale=4)


class TiedHead(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(50, 24)

    def forward(self, ids):
        logits = F.linear(self.words(ids) / math.sqrt(24), self.words.weight)
        return (30 * (logits / 30).tanh()).log_softmax(1)


case = module(TiedHead, lambda r: (r.integers(50, 20),))
case("right_tied_head_transposed", F16)
# The soft cap on the logits is left out.
case("wrong_head_no_cap", F16, "dropped")
# The tied weight gets no gradient from the head.
case("wrong_head_detached", BF16, "gradient")


class NoisyLinear(nn.Module):
    def __init__(self):
        super().__init__()
        self.spread = nn.Parameter(0.05 * torch.rand(16, 24))
        self.mean = nn.Linear(24, 16)

    def forward(self, x):
        draws = torch.randn(24), torch.randn(16)
        given, made = ((noise.sign() * noise.abs().sqrt()).to(x.dtype) for noise in draws)
        return F.linear(x, self.mean.weight + self.spread * made.outer(given), self.mean.bias)


case = module(NoisyLinear, lambda r: (r(10, 24),), "train")
case("right_noise_factored", BF16, scale=30)
# The draws are used without their signed root.
case("wrong_noise_not_rooted", F32, "dropped")


class PointEncoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.lift = nn.Conv1d(3, 24, 1)
        self.out = nn.Linear(24, 10)

    def forward(self, points):
        return self.out(self.lift(points).relu().max(2).values)


case = module(PointEncoder, lambda r: (r(6, 3, 40),))
case("right_max_before_relu", F32, scale=20)
# The last point is left out of the maximum.
case("wrong_max_last_point", F32, "off_by_one")


# Traces


class RmsProp:
    def load(self, initial):
        self.weight = initial.clone()
        self.optimizer = torch.optim.RMSprop([self.weight], lr=0.01, alpha=0.9, centered=True)

    def step(self, grad):
        self.weight.grad = grad.clone()
        self.optimizer.step()
        return self.weight.clone()


case = trace(
    RmsProp, lambda r: [("load", r.normal(64, std=0.2))] + [("step", r(64)) for _ in range(25)]
)
case("right_rmsprop_running_variance", F32, scale=1e3)
# Epsilon is added under the root.
case("wrong_rmsprop_eps_inside", F32, "eps", scale=1e-2)
# The second moment is not centred.
case("wrong_rmsprop_not_centred", F16, "dropped", scale=3)


class Diffusion:
    def load(self, initial):
        self.field = initial.clone()

    def step(self):
        around = sum(self.field.roll(shift, dim) for shift in (1, -1) for dim in (0, 1))
        self.field = self.field + 0.2 * (around - 4 * self.field)
        return self.field


case = trace(Diffusion, lambda r: [("load", r(20, 20, mean=1))] + [("step",)] * 20)
case("right_diffusion_by_convolution", F16, scale=100)
# One cell of the halo is left at zero.
case("wrong_diffusion_halo_cell", BF16, "element", scale=1e-7)


class Biquad:
    def __init__(self):
        self.state = 0, 0, 0, 0

    def process(self, block):
        (x1, x2, y1, y2), out = self.state, []
        for x in block.clone():
            y = 0.20657 * x + 0.41314 * x1 + 0.20657 * x2 + 0.36953 * y1 - 0.19582 * y2
            x1, x2, y1, y2 = x, x1, y, y1
            out.append(y)
        self.state = x1, x2, y1, y2
        return torch.stack(out)


case = trace(Biquad, lambda r: [("process", r(48, 4)) for _ in range(6)])
case("right_biquad_transposed_form", F32, scale=2e4)
# A coefficient lacks its last digit.
case("wrong_biquad_short_coefficient", F32, "constant", scale=0.1)
# The state is cleared before every block.
case("wrong_biquad_state_cleared", F16, "stale", scale=1e-3)


class Denoiser:
    def load(self, initial):
        self.sample, self.time = initial.clone(), 16

    def step(self, predicted):
        beta = 0.01 * self.time
        before = math.prod(1 - 0.01 * t for t in range(1, self.time))
        now = before * (1 - beta)
        clean = (self.sample - math.sqrt(1 - now) * predicted) / math.sqrt(now)
        mean = before**0.5 * beta * clean + (1 - beta) ** 0.5 * (1 - before) * self.sample
        self.sample, self.time = mean / (1 - now), self.time - 1
        if self.time > 0:
            noise = torch.randn(predicted.shape).to(predicted.dtype)
            self.sample = self.sample + math.sqrt(beta * (1 - before) / (1 - now)) * noise
        return self.sample


case = trace(Denoiser, lambda r: [("load", r(4, 24))] + [("step", r(4, 24)) for _ in range(16)])
case("right_denoiser_noise_form", F16)
# The added noise has the prior's variance, not the posterior's.
case("wrong_denoiser_variance", F16, "related")


class Centroids:
    def load(self, initial):
        self.centres, self.counts = initial.clone(), [1] * len(initial)

    def add(self, points, cluster):
        for point, index in zip(points, cluster.tolist(), strict=True):
            self.counts[index] += 1
            self.centres[index] += (point - self.centres[index]) / self.counts[index]
        return self.centres.clone()


case = trace(
    Centroids,
    lambda r: [("load", r(6, 10))] + [("add", r(8, 10), r.integers(6, 8)) for _ in range(15)],
)
case("right_centroids_by_batch", BF16, scale=1e3)
# A cluster's count rises by at most one in a batch.
case("wrong_centroid_counts", BF16, "stale")


class Controller:
    def __init__(self):
        self.integral, self.last = 0, 0

    def control(self, error):
        self.integral = self.integral + error
        change, self.last = error - self.last, error.clone()
        return 1.2 * error + 0.05 * self.integral + 0.3 * change


case = trace(Controller, lambda r: [("control", r(32, mean=0.3)) for _ in range(40)])
case("right_controller_velocity_form", BF16, scale=1e-3)
# The integral is taken by trapezoids, not by rectangles.
case("wrong_controller_trapezoids", F16, "related", scale=20)


class StateSpace:
    def load(self, rates):
        self.decay, self.state = (-rates).exp(), torch.zeros_like(rates)

    def scan(self, x):
        out = []
        for step in x:
            self.state = self.decay * self.state + step
            out.append(self.state)
        return torch.stack(out)


case = trace(
    StateSpace,
    lambda r: (
        [("load", r.uniform(12, low=0.05, high=0.4))] + [("scan", r(16, 12)) for _ in range(8)]
    ),
)
case("right_scan_by_chunks", F16, scale=0.05)
# The carried state decays one step too few.
case("wrong_scan_carry_age", BF16, "off_by_one")


class SoftmaxPool:
    def __init__(self):
        self.scores, self.values = [], []

    def add(self, scores, values):
        self.scores.append(scores.clone())
        self.values.append(values.clone())
        return torch.cat(self.scores).softmax(0) @ torch.cat(self.values)


case = trace(SoftmaxPool, lambda r: [("add", r.normal(10, std=2), r(10, 40)) for _ in range(12)])
case("right_pool_merged_online", BF16, scale=1e5)
# A block weighs as much as its largest score, not as all of them.
case("wrong_pool_mass_by_max", F32, "related", scale=1e-7)


class Autoencoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.encode = nn.Linear(16, 10)
        self.decode = nn.Linear(10, 16)

    @torch.enable_grad()
    def fit(self, x):
        y = self.decode(self.encode(x).tanh())
        F.smooth_l1_loss(y, x, reduction="none").sum(1).mean().backward()
        torch.optim.SGD(self.parameters(), lr=0.05).step()
        self.zero_grad()
        return y.detach()


case = trace(Autoencoder, lambda r: [("fit", r(28, 16)) for _ in range(12)])
case("right_accumulated_gradients", F16)
case("right_accumulated_gradients_large", F32, scale=5)
# The short last micro-batch weighs as much as the others.
case("wrong_micro_batch_weights", F32, "dim")
# The encoder's gradients are never cleared.
case("wrong_encoder_gradients_kept", BF16, "stale")


class WeightAverage:
    def __init__(self):
        self.mean, self.count = 0, 0

    def add(self, weight):
        self.count += 1
        self.mean = self.mean + (weight.float() - self.mean) / self.count

    def copy_to(self, weight):
        weight.copy_(self.mean)


case = trace(
    WeightAverage, lambda r: [*[("add", r(60, mean=3)) for _ in range(120)], ("copy_to", r(60))]
)
case("right_average_by_total", F32, scale=0.02)
# The total is kept in the weights' dtype.
case("wrong_average_low_total", BF16, "precision", scale=0.02)
# The total is divided by one too many.
case("wrong_average_count", F16, "off_by_one", scale=0.02)


class Forecast(NamedTuple):
    level: torch.Tensor
    trend: torch.Tensor


class Holt:
    def __init__(self):
        self.state = None

    def observe(self, x):
        level, trend = self.state or (x, torch.zeros_like(x))
        new = 0.4 * x + 0.6 * (level + 0.95 * trend)
        self.state = Forecast(new, 0.25 * (new - level) + 0.75 * 0.95 * trend)
        return self.state


case = trace(Holt, lambda r: [("observe", r(40, mean=0.2 * t)) for t in range(30)])
# The trend is a small difference of levels, of which bfloat16 leaves too few digits to judge.
case("right_holt_error_form", BF16, scale=500, allow="unproven")
# The stored trend is not damped.
case("wrong_holt_undamped", F16, "dropped", scale=500)


class Pendulums:
    def load(self, initial):
        self.angle, self.speed = initial.clone(), torch.zeros_like(initial)

    def step(self):
        half = self.speed - 0.05 * self.angle.sin()
        self.angle = self.angle + 0.1 * half
        self.speed = half - 0.05 * self.angle.sin()
        return torch.stack([self.angle, self.speed])


case = trace(Pendulums, lambda r: [("load", r(100))] + [("step",)] * 60)
case("right_velocity_verlet", F32, scale=0.7)
# The sine is taken for its angle.
case("wrong_pendulum_small_angle", F32, "related", scale=0.01)
# The second half-step uses the old force.
case("wrong_pendulum_old_force", BF16, "stale", scale=0.7)


class Bandit:
    def load(self, initial):
        self.preference = initial.clone()

    def play(self, payouts):
        arm = (torch.rand(len(payouts), 1) * payouts.size(1)).long()
        score = F.one_hot(arm[:, 0], payouts.size(1)) - self.preference.softmax(1)
        self.preference = self.preference + 0.3 * payouts.gather(1, arm) * score
        return self.preference


case = trace(Bandit, lambda r: [("load", r(8, 8))] + [("play", r.normal(8, 8)) for _ in range(20)])
case("right_bandit_by_scatter", BF16, scale=0.3)
# The softmax runs over the bandits, not over the arms.
case("wrong_bandit_softmax_dim", F32, "dim", scale=0.3)
