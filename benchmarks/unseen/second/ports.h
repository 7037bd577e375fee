// Ports of the originals in test_ports.py. Each is right with Fault::none, and wrong otherwise.
#pragma once

#include <torch/torch.h>

#include <array>
#include <cmath>
#include <numbers>
#include <utility>

namespace port {

namespace nn = torch::nn;
using torch::Tensor;

enum class Fault {
  none,
  constant,
  dim,
  draws,
  dropped,
  element,
  eps,
  gradient,
  off_by_one,
  order,
  precision,
  related,
  stale,
  tail,
};

inline Tensor f32(const Tensor& x) { return x.to(torch::kFloat); }
inline Tensor like(const Tensor& x, const Tensor& model) { return x.to(model.scalar_type()); }

// Builds a module, and casts only its floating-point tensors, as Python's `to` does.
template <class M>
std::shared_ptr<M> make(torch::Dtype dtype, Fault fault) {
  auto module = std::make_shared<M>();
  module->fault = fault;
  for (const auto& group : {module->parameters(), module->buffers()}) {
    for (const auto& tensor : group) {
      if (tensor.is_floating_point()) tensor.set_data(tensor.detach().to(dtype));
    }
  }
  return module;
}

struct Module : nn::Module {
  Fault fault = Fault::none;
};

// Functions

inline Tensor binary_loss(const Tensor& logits, const Tensor& target, Fault fault) {
  const auto x = f32(logits), y = f32(target);
  if (fault == Fault::eps) {
    const auto p = x.sigmoid();
    return like(-(y * (p + 1e-7).log() + (1 - y) * (1 - p + 1e-7).log()), logits);
  }
  return like(x.clamp_min(0) - x * y + (-x.abs()).exp().log1p(), logits);
}

inline Tensor cosine_table(const Tensor& a, const Tensor& b, Fault fault) {
  const auto left = f32(a), right = f32(b);
  auto norms = torch::outer(left.square().sum(1), right.square().sum(1)).sqrt();
  if (fault == Fault::eps) norms = norms + 1e-8;
  if (fault == Fault::gradient) norms = norms.detach();
  return like(left.mm(right.t()) / norms, a);
}

inline Tensor discounted_returns(const Tensor& rewards, Fault fault) {
  const auto steps = torch::arange(rewards.size(1), torch::kDouble);
  const auto gaps = steps.unsqueeze(1) - steps;
  auto weights = torch::pow(0.97, gaps).tril();
  if (fault == Fault::tail) weights = weights * (gaps < 64);
  return rewards.mm(like(weights, rewards));
}

inline Tensor focal_loss(const Tensor& logits, const Tensor& target, Fault fault) {
  const auto log_p = -torch::cross_entropy_loss(f32(logits), target, {}, at::Reduction::None);
  auto miss = -log_p.expm1();
  if (fault == Fault::gradient) miss = miss.detach();
  return like(-miss * miss * log_p, logits);
}

inline Tensor overlaps(const Tensor& first, const Tensor& second, Fault fault) {
  const auto left = first.detach().to(torch::kDouble), right = second.detach().to(torch::kDouble);
  const auto a = left.accessor<double, 2>(), b = right.accessor<double, 2>();
  auto out = torch::empty({a.size(0), b.size(0)}, torch::kDouble);
  auto o = out.accessor<double, 2>();
  const double pixel = fault == Fault::off_by_one;
  for (int64_t i = 0; i < a.size(0); ++i) {
    for (int64_t j = 0; j < b.size(0); ++j) {
      double shared = 1;
      for (int d = 0; d < 2; ++d) {
        const double end = std::min(a[i][d] + a[i][d + 2], b[j][d] + b[j][d + 2]);
        shared *= std::max(0.0, end - std::max(a[i][d], b[j][d]) + pixel);
      }
      o[i][j] = shared / (a[i][2] * a[i][3] + b[j][2] * b[j][3] - shared);
    }
  }
  return like(out, first);
}

inline Tensor gram(const Tensor& features, Fault fault) {
  const auto x = fault == Fault::precision ? features : f32(features);
  auto total = torch::zeros({x.size(1), x.size(1)}, x.options());
  for (const auto& rows : x.split(fault == Fault::precision ? 2 : 96)) {
    total = torch::addmm(total, rows.t(), rows);
  }
  return like(total / x.size(0), features);
}

inline Tensor legendre(const Tensor& x, Fault fault) {
  const auto square = x * x;
  const double middle = fault == Fault::constant ? -8.57 : -8.75;
  return ((7.875 * square + middle) * square + 1.875) * x;
}

inline Tensor segment_mean(const Tensor& x, const Tensor& segment, Fault fault) {
  auto members = f32(segment.unsqueeze(0) == torch::arange(10).unsqueeze(1));
  if (fault == Fault::element) members.select(1, -1).zero_();
  const auto counts = members.sum(1, true);
  const auto shares = members / (fault == Fault::eps ? counts + 1e-4 : counts.clamp_min(1));
  return like(shares.mm(f32(x)), x);
}

inline Tensor power_spectrum(const Tensor& frames, Fault fault) {
  const auto n = frames.size(1);
  const auto time = torch::arange(n, torch::kDouble);
  const auto period = n - (fault == Fault::off_by_one);
  const auto window = (time * (std::numbers::pi / period)).sin().square();
  const auto phase = torch::outer(time, time.slice(0, 0, n / 2 + 1)) * (2 * std::numbers::pi / n);
  const auto real = f32(frames).mm(f32(phase.cos() * window.unsqueeze(1)));
  const auto imaginary = f32(frames).mm(f32(phase.sin() * window.unsqueeze(1)));
  return like(real * real + imaginary * imaginary, frames);
}

struct Routing {
  Tensor weights;
  Tensor experts;
};

inline Routing route(const Tensor& logits, Fault fault) {
  const auto [top, experts] = logits.topk(3, 1);
  if (fault == Fault::dropped) return {logits.softmax(1).gather(1, experts), experts};
  return {top.softmax(1), experts};
}

inline Tensor fake_quantize(const Tensor& x, Fault fault) {
  const auto inside = x.clamp(-2, fault == Fault::off_by_one ? 2.0 : 1.875);
  const auto path = fault == Fault::gradient ? x : inside;
  return (inside.detach() * 8).round() / 8 + (path - path.detach());
}

inline Tensor mixup(const Tensor& x, Fault fault) {
  const auto share = like(torch::rand({x.size(0), 1}), x);
  auto order = torch::randperm(x.size(0));
  if (fault == Fault::draws) order = order.argsort();
  return torch::lerp(x.index_select(0, order), x, share);
}

inline Tensor ridge(const Tensor& x, const Tensor& y, Fault fault) {
  const auto wide = x.to(torch::kDouble);
  auto normal = wide.t().mm(wide);
  normal.diagonal().slice(0, 0, x.size(1) - (fault == Fault::element)).add_(0.1);
  const auto factor = torch::linalg_cholesky(normal);
  return like(torch::cholesky_solve(wide.t().mm(y.to(torch::kDouble)), factor), x);
}

inline void penalize_repeats(Tensor logits, const Tensor& seen, Fault fault) {
  torch::NoGradGuard no_grad;
  auto wide = logits.to(torch::kFloat, false, true);
  auto values = wide.accessor<float, 2>();
  const auto ids = seen.accessor<int64_t, 2>();
  for (int64_t row = 0; row < ids.size(0); ++row) {
    std::vector<bool> done(values.size(1));
    for (int64_t i = 0; i < ids.size(1); ++i) {
      const auto id = ids[row][i];
      if (done[id] && fault != Fault::order) continue;
      done[id] = true;
      values[row][id] *= values[row][id] < 0 ? 1.1f : 1 / 1.1f;
    }
  }
  if (fault != Fault::stale) logits.copy_(wide);
}

// Modules

struct Lstm : Module {
  nn::LSTMCell cell = register_module("cell", nn::LSTMCell(8, 16));

  Tensor forward(const Tensor& x) {
    const auto weight = torch::cat({cell->weight_ih, cell->weight_hh}, 1);
    const auto bias = fault == Fault::dropped ? cell->bias_ih : cell->bias_ih + cell->bias_hh;
    auto h = torch::zeros({x.size(1), 16}, x.options()), c = torch::zeros_like(h);
    for (const auto& step : x.unbind(0)) {
      const auto gates = torch::linear(torch::cat({step, h}, 1), weight, bias).chunk(4, 1);
      c = gates[1].sigmoid() * c + gates[0].sigmoid() * gates[2].tanh();
      h = gates[3].sigmoid() * c.tanh();
      if (fault == Fault::gradient) c = c.detach();
    }
    return h;
  }
};

struct GatedFeedForward : Module {
  nn::Linear gate = register_module("gate", nn::Linear(24, 48));
  nn::Linear up = register_module("up", nn::Linear(24, 48));
  nn::Linear down = register_module("down", nn::Linear(48, 24));

  Tensor forward(const Tensor& x) {
    const auto weight = torch::cat({gate->weight, up->weight});
    const auto bias = torch::cat({gate->bias, up->bias});
    const auto both = f32(torch::linear(x, weight, bias)).chunk(2, -1);
    const auto active = fault == Fault::related ? torch::hardswish(both[0])
                                                : both[0] / (1 + (-both[0]).exp());
    return down(like(active * both[1], x));
  }
};

struct Separable : Module {
  nn::Conv1d depth =
      register_module("depth", nn::Conv1d(nn::Conv1dOptions(12, 12, 3).dilation(2).groups(12)));
  nn::Conv1d point = register_module("point", nn::Conv1d(12, 16, 1));

  Tensor forward(const Tensor& x) {
    const auto padded = fault == Fault::related ? torch::replication_pad1d(x, {2, 2})
                                                : torch::reflection_pad1d(x, {2, 2});
    const auto mix = f32(point->weight);
    const auto kernel = mix * f32(depth->weight).transpose(0, 1);
    const auto bias = torch::addmv(f32(point->bias), mix.squeeze(2), f32(depth->bias));
    return torch::conv1d(padded, like(kernel, x), like(bias, x), 1, "valid", 2);
  }
};

struct NormalizedLinear : Module {
  Tensor direction = register_parameter("direction", torch::ones({32, 32}));
  Tensor length = register_parameter("length", torch::ones(32));

  Tensor forward(const Tensor& x) {
    auto norms = f32(direction).square().sum(fault == Fault::dim ? 0 : 1).sqrt();
    if (fault == Fault::gradient) norms = norms.detach();
    return x.mm(direction.t()) * like(length / norms, x);
  }
};

struct Modulation : Module {
  nn::Linear style = register_module("style", nn::Linear(10, 24));

  Tensor forward(const Tensor& x, const Tensor& code) {
    const auto both = f32(style(code)).unsqueeze(2).chunk(2, 1);
    const auto [var, mean] = torch::var_mean(f32(x), {2}, fault == Fault::off_by_one, true);
    const auto gain = (1 + both[0]) * (var + 1e-5).rsqrt();
    return like(torch::addcmul(both[1] - mean * gain, f32(x), gain), x);
  }
};

struct DropPath : Module {
  Tensor gain = register_parameter("gain", torch::ones(20));
  nn::Linear branch = register_module("branch", nn::Linear(20, 20));

  Tensor forward(const Tensor& x) {
    const auto keep = torch::rand({x.size(0), 1, 1}) < 0.75;
    const auto update = branch(x).tanh() * (fault == Fault::dropped ? gain : gain / 0.75);
    return torch::where(keep, x + update, x);
  }
};

struct Experts : Module {
  Tensor weight = register_parameter("weight", torch::ones({4, 16, 16}));
  nn::Linear router = register_module("router", nn::Linear(16, 4));

  Tensor forward(const Tensor& x) {
    const auto [share, chosen] = router(x).softmax(1).max(1);
    auto out = torch::zeros_like(x);
    for (int64_t expert = 0; expert < 4; ++expert) {
      auto rows = (chosen == expert).nonzero().squeeze(1);
      if (fault == Fault::tail) rows = rows.slice(0, 0, x.size(0) / 3);
      const auto scaled = x.index_select(0, rows) * share.index_select(0, rows).unsqueeze(1);
      out = out.index_copy(0, rows, scaled.mm(weight[expert]));
    }
    return out;
  }
};

struct GraphConvolution : Module {
  nn::Linear mix = register_module("mix", nn::Linear(12, 16));

  Tensor forward(const Tensor& x, const Tensor& edges) {
    const auto from = edges[0], to = edges[1];
    const auto degree = (torch::bincount(to, {}, x.size(0)) + 1).unsqueeze(1);
    const auto root = like(degree.rsqrt(), x);
    const auto sent = (fault == Fault::order ? mix(x) : x.mm(mix->weight.t())) * root;
    const auto received = sent.index_add(0, to, sent.index_select(0, from)) * root;
    return torch::elu(fault == Fault::order ? received : received + mix->bias);
  }
};

struct Upsampler : Module {
  nn::ConvTranspose1d up = register_module("up", nn::ConvTranspose1d(6, 8, 4));

  Tensor forward(const Tensor& x) {
    const auto frames = torch::einsum("bit,iok->botk", {x, up->weight});
    const auto head = torch::constant_pad_nd(frames.slice(3, 0, 2).flatten(2), {0, 2});
    auto rest = frames.slice(3, 2).flatten(2);
    if (fault == Fault::tail) rest = rest.slice(2, 0, -2);
    rest = torch::constant_pad_nd(rest, {2, fault == Fault::tail ? 2 : 0});
    return (head + rest).slice(2, 1, -1) + up->bias.unsqueeze(1);
  }
};

struct LinearAttention : Module {
  nn::Linear project = register_module("project", nn::Linear(16, 36));

  Tensor forward(const Tensor& x) {
    const auto parts = project(x).chunk(3, 1);
    const auto q = f32(torch::elu(parts[0])) + 1, k = f32(torch::elu(parts[1])) + 1;
    const auto memory = (k.unsqueeze(2) * parts[2].unsqueeze(1)).cumsum(0);
    const auto total = (q * k.cumsum(0)).sum(1, true) + (fault == Fault::eps ? 1e-3 : 0);
    return like((q.unsqueeze(2) * memory).sum(1) / total, x);
  }
};

struct Whitening : Module {
  Tensor centre = register_buffer("centre", torch::zeros(20));
  Tensor spread = register_buffer("spread", torch::ones(20));
  nn::Linear out = register_module("out", nn::Linear(20, 12));

  Tensor forward(const Tensor& x) {
    if (is_training()) {
      torch::NoGradGuard no_grad;
      const auto before = centre.clone();
      centre.lerp_(x.mean(0), 0.05);
      spread.lerp_((x - (fault == Fault::stale ? before : centre)).abs().mean(0), 0.05);
    }
    const auto weight = out->weight / spread;
    return torch::linear(x, weight, out->bias - weight.mv(centre));
  }
};

struct TiedHead : Module {
  nn::Embedding words = register_module("words", nn::Embedding(50, 24));

  Tensor forward(const Tensor& ids) {
    const auto table = fault == Fault::gradient ? words->weight.detach() : words->weight;
    const auto logits = f32(table.mm(words(ids).t()).t()) * (1 / std::sqrt(24.0));
    const auto capped = fault == Fault::dropped ? logits : 30 * (logits / 30).tanh();
    return like(capped - capped.logsumexp(1, true), table);
  }
};

struct NoisyLinear : Module {
  Tensor spread = register_parameter("spread", torch::ones({16, 24}));
  nn::Linear mean = register_module("mean", nn::Linear(24, 16));

  Tensor forward(const Tensor& x) {
    const auto draw = [&](int64_t n) {
      const auto noise = torch::randn({n});
      return like(fault == Fault::dropped ? noise : noise.abs().sqrt().copysign(noise), x);
    };
    const auto in = draw(24);
    const auto out = draw(16);
    return mean(x) + (x * in).mm(spread.t()) * out;
  }
};

struct PointEncoder : Module {
  nn::Conv1d lift = register_module("lift", nn::Conv1d(3, 24, 1));
  nn::Linear out = register_module("out", nn::Linear(24, 10));

  Tensor forward(const Tensor& points) {
    const auto used = points.slice(2, 0, points.size(2) - (fault == Fault::off_by_one));
    const auto features = used.transpose(1, 2).matmul(lift->weight.squeeze(2).t());
    return out((std::get<0>(features.max(1)) + lift->bias).relu());
  }
};

// Traces

struct RmsProp {
  Fault fault;
  Tensor weight = {}, mean = {}, var = {};

  void load(const Tensor& initial) {
    weight = initial.clone();
    mean = var = torch::zeros_like(f32(weight));
  }
  Tensor step(const Tensor& grad) {
    const auto gap = f32(grad) - mean;
    mean = mean + 0.1 * gap;
    var = 0.9 * (var + 0.1 * gap * gap);
    const auto power = fault == Fault::dropped ? var + mean * mean : var;
    const auto root = fault == Fault::eps ? (power + 1e-8).sqrt() : power.sqrt() + 1e-8;
    weight = like(weight - 0.01 * f32(grad) / root, weight);
    return weight;
  }
};

struct Diffusion {
  Fault fault;
  Tensor field = {};

  void load(const Tensor& initial) { field = initial.clone(); }
  Tensor step() {
    const auto kernel = torch::tensor({0.0, 0.2, 0.0, 0.2, 0.2, 0.2, 0.0, 0.2, 0.0});
    const auto padded = torch::pad(f32(field).unsqueeze(0), {1, 1, 1, 1}, "circular");
    if (fault == Fault::element) padded[0][0][1].zero_();
    field = like(torch::conv2d(padded, kernel.view({1, 1, 3, 3}))[0], field);
    return field;
  }
};

struct Biquad {
  Fault fault;
  std::vector<std::array<double, 2>> state = {};

  Tensor process(const Tensor& block) {
    if (fault == Fault::stale) state.clear();
    state.resize(block.size(1));
    auto out = block.to(torch::kDouble, false, true);
    auto samples = out.accessor<double, 2>();
    const double feedback = fault == Fault::constant ? 0.1958 : 0.19582;
    for (int64_t channel = 0; channel < block.size(1); ++channel) {
      auto& [near, far] = state[channel];
      for (int64_t t = 0; t < block.size(0); ++t) {
        const double x = samples[t][channel], y = 0.20657 * x + near;
        near = 0.41314 * x + 0.36953 * y + far;
        far = 0.20657 * x - feedback * y;
        samples[t][channel] = y;
      }
    }
    return like(out, block);
  }
};

struct Denoiser {
  Fault fault;
  Tensor sample = {};
  int64_t time = 16;

  void load(const Tensor& initial) { sample = initial.clone(); }
  Tensor step(const Tensor& predicted) {
    const auto kept = [](int64_t steps) {
      double product = 1;
      for (int64_t t = 1; t <= steps; ++t) product *= 1 - 0.01 * t;
      return product;
    };
    const double beta = 0.01 * time, now = kept(time), before = kept(time - 1);
    auto next = (f32(sample) - beta / std::sqrt(1 - now) * f32(predicted)) / std::sqrt(1 - beta);
    if (--time > 0) {
      const double var = fault == Fault::related ? beta : beta * (1 - before) / (1 - now);
      next.add_(torch::randn(sample.sizes()), std::sqrt(var));
    }
    return sample = like(next, sample);
  }
};

struct Centroids {
  Fault fault;
  Tensor centres = {}, counts = {};

  void load(const Tensor& initial) {
    centres = initial.clone();
    counts = torch::ones({initial.size(0), 1});
  }
  Tensor add(const Tensor& points, const Tensor& cluster) {
    const auto members = f32(torch::one_hot(cluster, centres.size(0))).t();
    const auto fresh = members.sum(1, true), total = counts + fresh;
    centres = like((counts * centres + members.mm(f32(points))) / total, centres);
    counts = fault == Fault::stale ? counts + fresh.clamp_max(1) : total;
    return centres;
  }
};

struct Controller {
  Fault fault;
  Tensor output = {}, last = {}, older = {};

  Tensor control(const Tensor& error) {
    const auto e = f32(error).clone();
    if (!output.defined()) output = last = older = torch::zeros_like(e);
    const auto area = fault == Fault::related ? (e + last) / 2 : e;
    output = output + 1.2 * (e - last) + 0.05 * area + 0.3 * (e - 2 * last + older);
    older = std::exchange(last, e);
    return like(output, error);
  }
};

struct StateSpace {
  Fault fault;
  Tensor rates = {}, state = {};

  void load(const Tensor& decay) {
    rates = f32(decay).clone();
    state = torch::zeros_like(rates);
  }
  Tensor scan(const Tensor& x) {
    const auto steps = torch::arange(x.size(0), torch::kFloat);
    const auto gaps = (steps.unsqueeze(1) - steps).unsqueeze(2);
    const auto kernel = (-gaps.clamp_min(0) * rates).exp() * (gaps >= 0);
    const auto age = steps.unsqueeze(1) + (fault == Fault::off_by_one ? 0 : 1);
    const auto y = (kernel * f32(x)).sum(1) + (-age * rates).exp() * state;
    state = y[-1].clone();
    return like(y, x);
  }
};

struct SoftmaxPool {
  Fault fault;
  Tensor pooled = {}, log_total = {};

  Tensor add(const Tensor& scores, const Tensor& values) {
    const auto part = f32(scores).softmax(0).matmul(f32(values));
    const auto mass = fault == Fault::related ? f32(scores).max() : f32(scores).logsumexp(0);
    if (pooled.defined()) {
      pooled = pooled.lerp(part, (mass - log_total).sigmoid());
      log_total = torch::logaddexp(log_total, mass);
    } else {
      pooled = part;
      log_total = mass;
    }
    return like(pooled, values);
  }
};

struct Autoencoder : Module {
  nn::Linear encode = register_module("encode", nn::Linear(16, 10));
  nn::Linear decode = register_module("decode", nn::Linear(10, 16));

  Tensor fit(const Tensor& x) {
    torch::AutoGradMode grad_mode(true);
    std::vector<Tensor> outputs;
    for (const auto& part : x.split(10)) {
      const auto y = decode(encode(part).tanh());
      const double rows = fault == Fault::dim ? 3.0 * part.size(0) : x.size(0);
      (torch::smooth_l1_loss(y, part, at::Reduction::Sum) / rows).backward();
      outputs.push_back(y.detach());
    }
    torch::NoGradGuard no_grad;
    for (auto& parameter : parameters()) parameter.sub_(parameter.grad(), 0.05);
    fault == Fault::stale ? decode->zero_grad() : zero_grad();
    return torch::cat(outputs);
  }
};

struct WeightAverage {
  Fault fault;
  Tensor total = {};
  int64_t count = 0;

  void add(const Tensor& weight) {
    const auto item = fault == Fault::precision ? weight.clone() : weight.to(torch::kDouble);
    total = count++ ? total + item : item;
  }
  void copy_to(Tensor weight) const {
    weight.copy_(total / (count + (fault == Fault::off_by_one)));
  }
};

struct Forecast {
  Tensor level;
  Tensor trend;
};

struct Holt {
  Fault fault;
  Tensor level = {}, trend = {};

  Forecast observe(const Tensor& x) {
    if (!level.defined()) {
      level = x.clone();
      trend = torch::zeros_like(x);
    }
    const auto damped = 0.95 * trend;
    const auto miss = x - level - damped;
    level = level + damped + 0.4 * miss;
    trend = (fault == Fault::dropped ? trend : damped) + 0.4 * 0.25 * miss;
    return {level, trend};
  }
};

struct Pendulums {
  Fault fault;
  Tensor angle = {}, speed = {};

  void load(const Tensor& initial) {
    angle = initial.clone();
    speed = torch::zeros_like(angle);
  }
  Tensor step() {
    const auto pull = [&](const Tensor& at) { return fault == Fault::related ? -at : -at.sin(); };
    const auto before = pull(angle);
    angle = angle + 0.1 * speed + 0.005 * before;
    speed = speed + 0.05 * (before + (fault == Fault::stale ? before : pull(angle)));
    return torch::stack({angle, speed});
  }
};

struct Bandit {
  Fault fault;
  Tensor preference = {};

  void load(const Tensor& initial) { preference = initial.clone(); }
  Tensor play(const Tensor& payouts) {
    const auto policy = f32(preference).softmax(1);
    const auto arm = (torch::rand({policy.size(0), 1}) * policy.size(1)).to(torch::kLong);
    const auto reward = 0.3 * f32(payouts).gather(1, arm);
    const auto share = fault == Fault::dim ? f32(preference).softmax(0) : policy;
    preference = like((preference - reward * share).scatter_add(1, arm, reward), preference);
    return preference;
  }
};

}  // namespace port
