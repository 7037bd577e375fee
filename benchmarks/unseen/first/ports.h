// Ports of the originals in test_ports.py. Each is right with Fault::none, and wrong otherwise.
#pragma once

#include <torch/torch.h>

#include <cmath>
#include <deque>
#include <numbers>
#include <numeric>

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

inline Tensor log_sum_exp(const Tensor& x, Fault fault) {
  const int64_t block = 64, n = x.size(1);
  const int64_t end = fault == Fault::tail ? n / block * block : n;
  const auto wide = f32(x);
  auto top = wide.select(1, 0).detach();
  auto total = torch::zeros_like(top);
  for (int64_t i = 0; i < end; i += block) {
    const auto part = wide.slice(1, i, i + block);
    const auto next = torch::maximum(top, part.detach().amax(1));
    total = total * (top - next).exp() + (part - next.unsqueeze(1)).exp().sum(1);
    top = next;
  }
  return like(top + total.log(), x);
}

inline Tensor bias_gelu(const Tensor& x, const Tensor& bias, Fault fault) {
  const auto z = f32(x) + f32(bias);
  if (fault == Fault::related) return like(torch::gelu(z, "tanh"), x);
  if (fault == Fault::constant) return like(z * torch::sigmoid(1.702 * z), x);
  return like(0.5 * z * torch::erfc(-z / std::numbers::sqrt2), x);
}

inline Tensor layer_norm(const Tensor& x, const Tensor& gain, const Tensor& bias, Fault fault) {
  const auto wide = f32(x);
  const auto centred = wide - wide.mean(-1, true);
  const auto var = centred.square().sum(-1, true) / (x.size(-1) - (fault == Fault::off_by_one));
  const auto spread = fault == Fault::eps ? var.sqrt() + 1e-5 : (var + 1e-5).sqrt();
  return like(centred / spread * f32(gain) + f32(bias), x);
}

inline Tensor causal_attention(const Tensor& q, const Tensor& k, const Tensor& v, Fault fault) {
  std::optional<double> scale;
  if (fault == Fault::dim) scale = 1 / std::sqrt(q.size(-2));
  return at::scaled_dot_product_attention(q, k, v, {}, 0.0, true, scale);
}

inline Tensor smoothed_loss(const Tensor& logits, const Tensor& target, Fault fault) {
  const auto wide = f32(logits);
  const auto keep = target != -100;
  const auto classes = logits.size(1) - (fault == Fault::off_by_one);
  const auto log_p = wide - wide.logsumexp(1, true);
  const auto picked = log_p.gather(1, target.clamp_min(0).unsqueeze(1)).squeeze(1);
  const auto total = (-(0.9 * picked + 0.1 / classes * log_p.sum(1)) * keep).sum();
  return like(fault == Fault::dim ? total / target.size(0) : total / keep.sum(), logits);
}

inline Tensor distances(const Tensor& a, const Tensor& b, Fault fault) {
  const auto left = f32(a.detach()), right = f32(b.detach());
  auto out = torch::empty({a.size(0), b.size(0)});
  const auto p = left.accessor<float, 2>(), q = right.accessor<float, 2>();
  auto o = out.accessor<float, 2>();
  const int64_t width = fault == Fault::tail ? a.size(1) / 4 * 4 : a.size(1);
  for (int64_t i = 0; i < a.size(0); ++i) {
    for (int64_t j = 0; j < b.size(0); ++j) {
      float lanes[4] = {};
      for (int64_t c = 0; c < width; ++c) {
        const float gap = p[i][c] - q[j][c];
        lanes[c % 4] += gap * gap;
      }
      o[i][j] = std::sqrt((lanes[0] + lanes[1]) + (lanes[2] + lanes[3]));
    }
  }
  return like(out, a);
}

struct Moments {
  Tensor mean;
  Tensor var;
};

inline Moments moments(const Tensor& x, Fault fault) {
  const auto n = x.size(0);
  if (fault == Fault::precision) {
    const auto mean = x.mean(0);
    return {mean, (x.square().mean(0) - mean.square()) * (n / (n - 1.0))};
  }
  const auto wide = x.to(torch::kDouble);
  auto mean = torch::zeros_like(wide[0]), squares = torch::zeros_like(mean);
  for (int64_t i = 0; i < n; ++i) {
    const auto delta = wide[i] - mean;
    mean = mean + delta / (i + 1);
    squares = squares + delta * (wide[i] - mean);
  }
  return {like(mean, x), like(squares / (n - 1), x)};
}

inline Tensor clip_together(Tensor a, Tensor b, Fault fault) {
  torch::NoGradGuard no_grad;
  const auto norm = torch::hypot(f32(a).norm(), f32(b).norm());
  const double factor = std::min(1.0, 1 / (norm.item<double>() + 1e-6));
  a.mul_(factor);
  if (fault == Fault::stale) {
    b = b * factor;
  } else {
    b.mul_(factor);
  }
  return like(norm, a);
}

struct Mish : torch::autograd::Function<Mish> {
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& x, bool faulty) {
    context->save_for_backward({x});
    context->saved_data["faulty"] = faulty;
    return like(f32(x) * torch::softplus(f32(x)).tanh(), x);
  }
  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 torch::autograd::variable_list grads) {
    const auto x = f32(context->get_saved_variables()[0]);
    const auto t = torch::softplus(x).tanh();
    const auto slope = context->saved_data["faulty"].toBool() ? 1 - t : 1 - t * t;
    return {like(f32(grads[0]) * (t + x * x.sigmoid() * slope), grads[0]), Tensor()};
  }
};

inline Tensor mish(const Tensor& x, Fault fault) {
  return Mish::apply(x, fault == Fault::gradient);
}

inline Tensor rotary(const Tensor& x, Fault fault) {
  const auto length = x.size(0), width = x.size(1);
  const auto rates = (torch::arange(0, width, 2, torch::kDouble) * (-std::log(1e4) / width)).exp();
  auto angles = torch::outer(torch::arange(length, torch::kDouble), rates);
  if (fault == Fault::precision) angles = like(angles, x);
  const auto cos = like(angles.cos(), x), sin = like(angles.sin(), x);
  const auto even = x.slice(1, 0, width, 2), odd = x.slice(1, 1, width, 2);
  return torch::stack({even * cos - odd * sin, even * sin + odd * cos}, -1).flatten(1);
}

inline Tensor gumbel_softmax(const Tensor& logits, Fault fault) {
  const auto u = fault == Fault::draws ? torch::rand({1, logits.size(1)})
                                       : torch::rand(logits.sizes());
  const auto scores = (f32(logits) - (-u.clamp_min(1e-9).log()).log()) * (1 / 0.7);
  return like(scores.log_softmax(1).exp(), logits);
}

inline Tensor hardest_triplet(const Tensor& anchor, const Tensor& positive, Fault fault) {
  const auto scores = torch::mm(positive, anchor.t()).t();
  const auto others = scores.masked_fill(torch::eye(scores.size(0), torch::kBool), -INFINITY);
  auto hardest = others.gather(1, others.argmax(1, true)).squeeze(1);
  if (fault == Fault::gradient) hardest = hardest.detach();
  return (hardest + (0.2 - (anchor * positive).sum(1))).clamp_min(0);
}

inline Tensor upsample(const Tensor& x, Fault fault) {
  const auto weights = [&](int64_t n) {
    auto matrix = torch::zeros({2 * n, n});
    auto m = matrix.accessor<float, 2>();
    for (int64_t i = 0; i < 2 * n; ++i) {
      const float source = std::max(0.f, (i + 0.5f) / 2 - 0.5f);
      const auto low = static_cast<int64_t>(source);
      m[i][low] += 1 - (source - low);
      if (fault != Fault::tail || low + 1 < n) m[i][std::min(low + 1, n - 1)] += source - low;
    }
    return like(matrix, x);
  };
  return weights(x.size(2)).matmul(x).matmul(weights(x.size(3)).t());
}

inline void blend_into(Tensor out, const Tensor& a, const Tensor& b, Fault fault) {
  torch::NoGradGuard no_grad;
  const auto n = out.numel() - (fault == Fault::element);
  auto target = out.view(-1).narrow(0, 0, n);
  torch::lerp_out(target, a.view(-1).narrow(0, 0, n), b.view(-1).narrow(0, 0, n), 0.3);
}

// Modules

struct ConvNorm : Module {
  nn::Conv2d conv = register_module("conv", nn::Conv2d(nn::Conv2dOptions(4, 12, 3).padding(1)));
  nn::BatchNorm2d norm = register_module("norm", nn::BatchNorm2d(12));

  Tensor forward(const Tensor& x) {
    const double eps = fault == Fault::eps ? 1e-5 : 1e-3;
    const auto gain = f32(norm->weight) * (f32(norm->running_var) + eps).rsqrt();
    const auto weight = f32(conv->weight) * gain.view({-1, 1, 1, 1});
    const auto shift = fault == Fault::dropped ? f32(conv->bias) - f32(norm->running_mean) * gain
                                               : (f32(conv->bias) - f32(norm->running_mean)) * gain;
    return torch::conv2d(x, like(weight, x), like(shift + f32(norm->bias), x), 1, 1);
  }
};

struct BatchNorm : Module {
  Tensor weight = register_parameter("weight", torch::ones(24));
  Tensor bias = register_parameter("bias", torch::zeros(24));
  Tensor running_mean = register_buffer("running_mean", torch::zeros(24));
  Tensor running_var = register_buffer("running_var", torch::ones(24));
  Tensor batches = register_buffer("num_batches_tracked", torch::zeros({}, torch::kLong));

  Tensor forward(const Tensor& x) {
    const auto wide = f32(x);
    auto mean = f32(running_mean), var = f32(running_var);
    if (is_training()) {
      std::tie(var, mean) = torch::var_mean(wide, {0}, false, false);
      torch::NoGradGuard no_grad;
      const double n = x.size(0), correction = fault == Fault::stale ? 1 : n / (n - 1);
      running_mean.copy_(f32(running_mean).lerp(mean, 0.1));
      running_var.copy_(f32(running_var).lerp(var * correction, 0.1));
      batches += 1;
    }
    if (fault == Fault::gradient) var = var.detach();
    return like((wide - mean) * (var + 1e-5).rsqrt() * f32(weight) + f32(bias), x);
  }
};

struct SelfAttention : Module {
  nn::Linear query = register_module("query", nn::Linear(32, 32));
  nn::Linear key = register_module("key", nn::Linear(nn::LinearOptions(32, 32).bias(false)));
  nn::Linear value = register_module("value", nn::Linear(32, 32));
  nn::Linear out = register_module("out", nn::Linear(32, 32));

  Tensor forward(const Tensor& x) {
    const auto weight = torch::cat({query->weight, key->weight, value->weight});
    const auto none = torch::zeros_like(query->bias);
    const auto bias = fault == Fault::order ? torch::cat({none, query->bias, value->bias})
                                            : torch::cat({query->bias, none, value->bias});
    const auto packed = torch::linear(x, weight, bias);
    const auto qkv = packed.unflatten(2, {3, 4, 8}).permute({2, 0, 3, 1, 4});
    return out(at::scaled_dot_product_attention(qkv[0], qkv[1], qkv[2]).transpose(1, 2).flatten(2));
  }
};

struct Gru : Module {
  nn::GRUCell cell = register_module("cell", nn::GRUCell(10, 16));

  Tensor forward(const Tensor& x) {
    const auto given = torch::linear(x, cell->weight_ih, cell->bias_ih);
    auto h = torch::zeros({x.size(1), 16}, x.options());
    std::vector<Tensor> states;
    for (const auto& step : given.unbind(0)) {
      const auto i = step.chunk(3, 1);
      const auto g = torch::linear(h, cell->weight_hh, cell->bias_hh).chunk(3, 1);
      const auto reset = (i[0] + g[0]).sigmoid(), update = (i[1] + g[1]).sigmoid();
      auto fresh = i[2] + reset * g[2];
      if (fault == Fault::order) fresh = fresh + (1 - reset) * cell->bias_hh.slice(0, 32);
      h = (1 - update) * fresh.tanh() + update * h;
      states.push_back(h);
    }
    return torch::stack(states);
  }
};

struct DropoutMlp : Module {
  nn::Linear up = register_module("up", nn::Linear(24, 64));
  nn::Linear down = register_module("down", nn::Linear(64, 24));

  Tensor forward(const Tensor& x) {
    auto hidden = up(x).clamp_min(0);
    if (!is_training()) return x + down(hidden);
    hidden = hidden * torch::empty_like(hidden).bernoulli_(0.9);
    const double rescale = fault == Fault::constant ? 1.1 : 1 / 0.9;
    return torch::addmm(x + down->bias, hidden, down->weight.t(), 1, rescale);
  }
};

struct RmsNorm : Module {
  Tensor weight = register_parameter("weight", torch::ones(96));

  Tensor forward(const Tensor& x) {
    if (fault == Fault::precision) return x * (x.square().mean(-1, true) + 1e-6).rsqrt() * weight;
    const auto wide = f32(x);
    const auto power = (wide * wide).sum(-1, true) / x.size(-1);
    return like(wide * f32(weight) / (power + (fault == Fault::eps ? 1e-5 : 1e-6)).sqrt(), x);
  }
};

struct PatchEmbedding : Module {
  Tensor position = register_parameter("position", torch::zeros({16, 20}));
  nn::Conv2d project =
      register_module("project", nn::Conv2d(nn::Conv2dOptions(3, 20, 4).stride(4)));

  Tensor forward(const Tensor& x) {
    const auto patches = x.reshape({-1, 3, 4, 4, 4, 4}).permute({0, 2, 4, 1, 3, 5});
    auto index = torch::arange(16);
    if (fault == Fault::tail) index = index.clamp_max(14);
    const auto shift = position.index_select(0, index) + project->bias;
    return patches.reshape({-1, 16, 48}).matmul(project->weight.flatten(1).t()) + shift;
  }
};

struct SqueezeExcite : Module {
  nn::Conv2d squeeze = register_module("squeeze", nn::Conv2d(16, 8, 1));
  nn::Conv2d excite = register_module("excite", nn::Conv2d(8, 16, 1));

  Tensor forward(const Tensor& x) {
    auto pooled = x.flatten(2).mean(2);
    if (fault == Fault::gradient) pooled = pooled.detach();
    const auto hidden = torch::linear(pooled, squeeze->weight.flatten(1), squeeze->bias).relu();
    const auto score = torch::linear(hidden, excite->weight.flatten(1), excite->bias);
    const auto gate = fault == Fault::related ? torch::hardsigmoid(score) : f32(score).sigmoid();
    return like(x * gate.view({-1, 16, 1, 1}), x);
  }
};

struct LowRank : Module {
  Tensor down = register_parameter("down", torch::zeros({4, 48}));
  Tensor up = register_parameter("up", torch::zeros({40, 4}));
  nn::Linear base = register_module("base", nn::Linear(48, 40));

  Tensor forward(const Tensor& x) {
    auto merged = torch::addmm(base->weight, up, down, 1, 1.5);
    if (fault == Fault::precision) merged = like(merged.to(torch::kHalf), x);
    return torch::linear(x, merged, base->bias);
  }
};

struct GroupNormSilu : Module {
  nn::GroupNorm norm = register_module("norm", nn::GroupNorm(4, 16));

  Tensor forward(const Tensor& x) {
    const auto groups = f32(x).reshape({x.size(0), 4, -1});
    const auto [var, mean] = torch::var_mean(groups, {2}, false, true);
    const auto unit = ((groups - mean) / (var + (fault == Fault::eps ? 1e-5 : 1e-6)).sqrt());
    const auto y = unit.view_as(x) * norm->weight.view({-1, 1}) + norm->bias.view({-1, 1});
    return like(y * y.sigmoid(), x);
  }
};

struct BagOfWords : Module {
  nn::Embedding words = register_module("words", nn::Embedding(30, 16));

  Tensor forward(const Tensor& ids) {
    const auto counts = like(torch::one_hot(ids, 30).sum(1), words->weight);
    const auto real = counts.slice(1, 1);
    const auto total = real.mm(words->weight.slice(0, 1));
    return total / (fault == Fault::dim ? counts : real).sum(1, true);
  }
};

struct ConvPool : Module {
  nn::Conv2d conv = register_module("conv", nn::Conv2d(nn::Conv2dOptions(3, 8, 3).padding(1)));

  Tensor forward(const Tensor& x) {
    const auto features = conv(x.contiguous(torch::MemoryFormat::ChannelsLast));
    const auto pooled = torch::max_pool2d(features, 2);
    const double slope = fault == Fault::constant ? 0.01 : 0.02;
    return torch::maximum(pooled, pooled * slope).contiguous();
  }
};

struct Latent {
  Tensor sample;
  Tensor divergence;
};

struct Variational : Module {
  nn::Linear head = register_module("head", nn::Linear(20, 24));

  Latent forward(const Tensor& x) {
    const auto both = head(x);
    const auto mean = both.slice(1, 0, 12), log_var = both.slice(1, 12);
    const auto noise = torch::randn({fault == Fault::draws ? 1 : x.size(0), 12});
    const auto sample = torch::addcmul(mean, log_var.exp().sqrt(), like(noise, x));
    return {sample, 0.5 * (mean.square().sum(1) + (log_var.expm1() - log_var).sum(1))};
  }
};

// Traces

struct DebiasedAverage {
  Fault fault;
  Tensor value = {};
  int64_t steps = 0;

  Tensor update(const Tensor& x) {
    ++steps;
    if (!value.defined()) value = torch::zeros_like(x);
    value = value.lerp(x, 0.1 / (1 - std::pow(0.9, steps + (fault == Fault::off_by_one))));
    return value;
  }
};

struct Adam {
  Fault fault;
  Tensor weight = {}, first = {}, second = {};
  int64_t steps = 0;

  void load(const Tensor& initial) {
    weight = initial.clone();
    first = torch::zeros_like(f32(weight));
    second = torch::zeros_like(first);
  }
  Tensor step(const Tensor& grad) {
    ++steps;
    const double beta = fault == Fault::constant ? 0.999 : 0.99;
    first = 0.9 * first + 0.1 * f32(grad);
    second = beta * second + (1 - beta) * f32(grad).square();
    const double root = std::sqrt(1 - std::pow(beta, steps));
    const double rate = 0.01 * root / (1 - std::pow(0.9, steps));
    const double eps = fault == Fault::eps ? 1e-8 : 1e-8 * root;
    weight = like(f32(weight) - rate * first / (second.sqrt() + eps), weight);
    return weight;
  }
};

struct Standardizer {
  Fault fault;
  Tensor mean = {}, squares = {};
  double count = 0;

  Tensor observe(const Tensor& batch) {
    const auto wide = batch.to(torch::kDouble);
    const double n = batch.size(0), total = count + n;
    if (count == 0) mean = squares = torch::zeros_like(wide[0]);
    const auto delta = wide.mean(0) - mean;
    squares = squares + (wide - wide.mean(0)).square().sum(0);
    if (fault != Fault::dropped) squares = squares + delta.square() * (count * n / total);
    mean = mean + delta * (n / total);
    count = total;
    return like((wide - mean) / (squares / (count - 1)).sqrt(), batch);
  }
};

struct WindowCache {
  Fault fault;
  Tensor keys = {}, values = {};
  int64_t seen = 0;

  Tensor attend(const Tensor& q, const Tensor& k, const Tensor& v) {
    const int64_t window = 12 + (fault == Fault::off_by_one);
    if (seen == 0) {
      keys = torch::zeros({window, k.size(0)}, k.options());
      values = torch::zeros_like(keys);
    }
    keys[seen % window].copy_(k);
    values[seen % window].copy_(v);
    const auto n = std::min(++seen, window);
    const auto weights = keys.slice(0, 0, n).mv(q / std::sqrt(q.size(0))).softmax(0);
    return (weights.unsqueeze(1) * values.slice(0, 0, n)).sum(0);
  }
};

struct Regression {
  Fault fault;
  Tensor weight = {}, velocity = {};

  void load(const Tensor& initial) {
    weight = initial.clone();
    velocity = torch::zeros_like(weight);
  }
  Tensor fit(const Tensor& x, const Tensor& y) {
    const auto grad = x.t().mm(x.mm(weight) - y) * (2.0 / y.numel());
    velocity = 0.8 * velocity + grad;
    weight = weight - 0.1 * (fault == Fault::related ? velocity : grad + 0.8 * velocity);
    return weight;
  }
};

struct MovingAverage {
  Fault fault;
  std::deque<Tensor> window = {};
  Tensor total = {};

  Tensor push(const Tensor& x) {
    const auto item = fault == Fault::precision ? x.clone() : x.to(torch::kDouble);
    total = window.empty() ? item : total + item;
    window.push_back(item);
    if (window.size() > 6) {
      total = total - window.front();
      window.pop_front();
    }
    return like(total / static_cast<double>(window.size()), x);
  }
};

struct StreamingFilter {
  Fault fault;
  std::vector<float> taps = {}, history = {};

  void load(const Tensor& kernel) {
    const auto wide = f32(kernel).contiguous();
    taps.assign(wide.data_ptr<float>(), wide.data_ptr<float>() + wide.numel());
    history.assign(taps.size() - 1, 0);
  }
  Tensor process(const Tensor& chunk) {
    const auto wide = f32(chunk).contiguous();
    const auto n = wide.numel();
    history.insert(history.end(), wide.data_ptr<float>(), wide.data_ptr<float>() + n);
    auto out = torch::empty({n});
    for (int64_t i = 0; i < n; ++i) {
      out.data_ptr<float>()[i] =
          std::inner_product(taps.begin(), taps.end(), history.begin() + i, 0.f);
    }
    history.erase(history.begin(), history.begin() + n);
    if (fault == Fault::element) history.front() = 0;
    return like(out, chunk);
  }
};

struct Estimate {
  Tensor mean;
  Tensor var;
};

struct Kalman {
  Fault fault;
  Tensor mean = {}, var = {};

  Estimate observe(const Tensor& z, const Tensor& noise) {
    if (!mean.defined()) {
      mean = torch::zeros_like(z);
      var = torch::ones_like(z);
    }
    const double decay = fault == Fault::constant ? 0.98 : 0.98 * 0.98;
    const auto prior = (decay * var + 0.05).reciprocal();
    var = (prior + noise.reciprocal()).reciprocal();
    mean = var * (0.98 * mean * prior + z / noise);
    return {mean, var};
  }
};

struct Langevin {
  Fault fault;
  Tensor position = {}, noise = {};

  void load(const Tensor& initial) { position = initial.clone(); }
  Tensor step(const Tensor& centre) {
    if (fault != Fault::draws || !noise.defined()) noise = torch::randn(position.sizes());
    const double spread = fault == Fault::constant ? 0.316 : std::sqrt(0.1);
    position = like(0.95 * f32(position) + 0.05 * f32(centre) + spread * noise, position);
    return position;
  }
};

struct ErrorMeter {
  Fault fault;
  Tensor total = {};
  int64_t rows = 0, batches = 0;

  void add(const Tensor& guess, const Tensor& truth) {
    const auto errors = ((fault == Fault::precision ? guess : f32(guess)) - truth).abs();
    const auto part = fault == Fault::related ? errors.mean(0) : errors.sum(0);
    total = total.defined() ? total + part : part;
    rows += guess.size(0);
    ++batches;
  }
  Tensor result() const { return f32(total / (fault == Fault::related ? batches : rows)); }
};

struct PowerIteration {
  Fault fault;
  Tensor left = {};

  void load(const Tensor& initial) { left = initial.clone(); }
  Tensor normalize(const Tensor& weight) {
    const auto w = f32(weight);
    const auto right = w.t().mv(f32(left));
    const auto image = w.mv(right);
    if (fault != Fault::stale) left = like(image / image.norm(), weight);
    return like(w * (right.norm() / image.norm()), weight);
  }
};

struct Classifier : Module {
  nn::Linear hidden = register_module("hidden", nn::Linear(12, 24));
  nn::Linear scores = register_module("scores", nn::Linear(24, 16));

  Tensor fit(const Tensor& x, const Tensor& labels) {
    torch::NoGradGuard no_grad;
    const auto h = hidden(x).relu();
    const auto logits = scores(h);
    const auto error = like((f32(logits).softmax(1) - torch::one_hot(labels, 16)) / x.size(0), x);
    const auto back = error.mm(scores->weight) * (h > 0);
    const auto descend = [](const Tensor& p, const Tensor& grad, double decay) {
      p.sub_(grad.add(p, decay), 0.2);
    };
    const double bias_decay = fault == Fault::dropped ? 0 : 0.01;
    descend(scores->weight, error.t().mm(h), 0.01);
    descend(scores->bias, error.sum(0), bias_decay);
    descend(hidden->weight, back.t().mm(x), 0.01);
    descend(hidden->bias, back.sum(0), bias_decay);
    return logits;
  }
};

}  // namespace port
