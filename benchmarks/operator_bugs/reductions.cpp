// Differentiable reductions, and the autograd kernel that all differentiable operators share.
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/csrc/autograd/custom_function.h>

#include "common.h"

namespace operator_bugs {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

struct Call {
  const c10::OperatorHandle& op;
  torch::jit::Stack arguments;
};

struct Differentiable : torch::autograd::Function<Differentiable> {
  static Tensor forward(AutogradContext* ctx, at::TensorList tensors, Call call) {
    ctx->save_for_backward(tensors.vec());
    ctx->saved_data["backward"] = call.op.operator_name().name + "_backward";
    ctx->saved_data["options"] = c10::ivalue::Tuple::create(
        torch::jit::Stack(call.arguments.begin() + tensors.size(), call.arguments.end()));
    at::AutoDispatchBelowADInplaceOrView below;
    call.op.callBoxed(call.arguments);
    return call.arguments[0].toTensor();
  }

  static variable_list backward(AutogradContext* ctx, variable_list grads) {
    const variable_list tensors = ctx->get_saved_variables();
    torch::jit::Stack stack{grads[0]};
    stack.insert(stack.end(), tensors.begin(), tensors.end());
    for (const auto& option : ctx->saved_data["options"].toTupleRef().elements())
      stack.push_back(option);
    const std::string& name = ctx->saved_data["backward"].toStringRef();
    c10::Dispatcher::singleton().findSchemaOrThrow(name.c_str(), "").callBoxed(stack);
    variable_list result(tensors.size() + 1);  // the last stands for the Call
    for (size_t i = 0, next = 0; i < tensors.size(); ++i)
      if (tensors[i].is_floating_point()) result[i] = stack[next++].toTensor();
    return result;
  }
};

Tensor scaled_softmax_meta(const Tensor& x, double) {
  TORCH_CHECK(x.dim() >= 1, "expected at least one dimension");
  return dense_like(x);
}

Tensor scaled_softmax(const Tensor& x, double scale) {
  Tensor out = scaled_softmax_meta(x, scale);
  const int64_t n = x.size(-1);
  with_float(x, [&]<class T>() {
    Dense<T> in(x);
    T* y = out.data_ptr<T>();
    for (int64_t start = 0; start < x.numel(); start += n) {
      double top = -INFINITY, sum = 0;
      for (int64_t i = start; i < start + n; ++i)
        top = std::max<double>(top, y[i] = in[i] * T(scale));
      for (int64_t i = start; i < start + n; ++i) sum += y[i] = std::exp(y[i] - top);
      for (int64_t i = start; i < start + n; ++i) y[i] /= sum;
    }
  });
  return out;
}

template <bool Buggy>
Tensor scaled_softmax_backward(const Tensor& grad, const Tensor& x, double scale) {
  const Tensor probabilities = scaled_softmax(x, scale);
  check(grad, x.scalar_type(), x.sym_sizes());
  const Tensor incoming = grad.contiguous();
  Tensor out = Buggy ? incoming : dense_like(x);
  const int64_t n = x.size(-1);
  with_float(x, [&]<class T>() {
    Dense<T> g(incoming), y(probabilities);
    T* dx = out.data_ptr<T>();
    for (int64_t start = 0; start < x.numel(); start += n) {
      double dot = 0;
      for (int64_t i = start; i < start + n; ++i) dot += double(g[i]) * y[i];
      for (int64_t i = start; i < start + n; ++i) dx[i] = y[i] * (g[i] - dot) * scale;
    }
  });
  return out;
}

constexpr int64_t kIgnored = -100;

Tensor nll_loss_meta(const Tensor& x, const Tensor& target) {
  check_rank(x, 2);
  check(target, at::kLong, {x.sym_size(0)});
  return x.new_empty({});
}

int64_t count_targets(const Dense<int64_t>& label, int64_t classes) {
  int64_t count = 0;
  for (int64_t r = 0; r < label.tensor.numel(); ++r) {
    if (label[r] == kIgnored) continue;
    TORCH_CHECK(0 <= label[r] && label[r] < classes, "target ", label[r], " is out of range");
    ++count;
  }
  return count;
}

template <bool Buggy>
Tensor nll_loss(const Tensor& x, const Tensor& target) {
  Tensor out = nll_loss_meta(x, target);
  Dense<int64_t> label(target);
  const int64_t classes = x.size(1), count = count_targets(label, classes);
  with_float(x, [&]<class T>() {
    Dense<T> in(x);
    std::conditional_t<Buggy, float, double> sum = 0;
    for (int64_t r = 0; r < x.size(0); ++r)
      if (label[r] != kIgnored) sum -= in[r * classes + label[r]];
    *out.data_ptr<T>() = sum / count;
  });
  return out;
}

Tensor nll_loss_backward(const Tensor& grad, const Tensor& x, const Tensor& target) {
  check(grad, x.scalar_type(), nll_loss_meta(x, target).sym_sizes());
  Tensor out = dense_like(x).zero_();
  Dense<int64_t> label(target);
  const int64_t classes = x.size(1), count = count_targets(label, classes);
  with_float(x, [&]<class T>() {
    Dense<T> g(grad);
    for (int64_t r = 0; r < x.size(0); ++r)
      if (label[r] != kIgnored) out.data_ptr<T>()[r * classes + label[r]] = -g[0] / count;
  });
  return out;
}

Tensor scatter_mul_meta(const Tensor& source, const Tensor& index, int64_t size) {
  check_rank(source, 2);
  check(index, at::kLong, {source.sym_size(0)});
  TORCH_CHECK(size >= 0, "the size must not be negative");
  return source.new_empty_symint({size, source.sym_size(1)});
}

Tensor scatter_mul(const Tensor& source, const Tensor& index, int64_t size) {
  Tensor out = scatter_mul_meta(source, index, size).fill_(1);
  check_indices(index, size);
  check_finite(source);  // a product's gradient at an infinite factor is a matter of convention
  const int64_t d = source.size(1);
  Dense<int64_t> row(index);
  with_float(source, [&]<class T>() {
    Dense<T> in(source);
    T* y = out.data_ptr<T>();
    for (int64_t i = 0; i < source.numel(); ++i) y[row[i / d] * d + i % d] *= in[i];
  });
  return out;
}

template <bool Buggy>
Tensor scatter_mul_backward(const Tensor& grad, const Tensor& source, const Tensor& index,
                            int64_t size) {
  const Tensor products = scatter_mul(source, index, size);
  check(grad, source.scalar_type(), products.sym_sizes());
  Tensor out = dense_like(source);
  const int64_t n = source.numel(), d = source.size(1);
  Dense<int64_t> row(index);
  auto slot = [&](int64_t i) { return row[i / d] * d + i % d; };
  with_float(source, [&]<class T>() {
    Dense<T> g(grad), in(source), y(products);
    T* dx = out.data_ptr<T>();
    if (Buggy) {
      for (int64_t i = 0; i < n; ++i) dx[i] = g[slot(i)] * y[slot(i)] / in[i];
      return;
    }
    std::vector<double> before(n), running(size * d, 1);
    for (int64_t i = 0; i < n; ++i) before[i] = running[slot(i)], running[slot(i)] *= in[i];
    running.assign(size * d, 1);
    for (int64_t i = n - 1; i >= 0; --i) {
      dx[i] = g[slot(i)] * (before[i] * running[slot(i)]);
      running[slot(i)] *= in[i];
    }
  });
  return out;
}

Tensor prod_meta(const Tensor& x) {
  TORCH_CHECK(x.dim() >= 1, "expected at least one dimension");
  return x.new_empty_symint(x.sym_sizes().slice(0, x.dim() - 1));
}

Tensor prod(const Tensor& x) {
  Tensor out = prod_meta(x);
  check_finite(x);  // as in scatter_mul
  const int64_t n = x.size(-1);
  with_float(x, [&]<class T>() {
    Dense<T> in(x);
    for (int64_t r = 0; r < out.numel(); ++r) {
      double product = 1;
      for (int64_t i = r * n; i < (r + 1) * n; ++i) product *= in[i];
      out.data_ptr<T>()[r] = product;
    }
  });
  return out;
}

Tensor prod_backward(const Tensor& grad, const Tensor& x) {
  check(grad, x.scalar_type(), prod_meta(x).sym_sizes());
  Tensor out = dense_like(x);
  const int64_t n = x.size(-1);
  with_float(x, [&]<class T>() {
    Dense<T> g(grad), in(x);
    T* dx = out.data_ptr<T>();
    std::vector<double> before(n + 1, 1);
    for (int64_t r = 0; r < grad.numel(); ++r) {
      for (int64_t i = 0; i < n; ++i) before[i + 1] = before[i] * in[r * n + i];
      double after = 1;
      for (int64_t i = n - 1; i >= 0; after *= in[r * n + i--])
        dx[r * n + i] = g[r] * (before[i] * after);
    }
  });
  return out;
}

// A value with its derivative along one direction.
struct Dual {
  double value = 1, slope = 0;
  Dual operator*(Dual b) const { return {value * b.value, value * b.slope + slope * b.value}; }
};

Pair prod_backward_backward_meta(const Tensor& direction, const Tensor& grad, const Tensor& x) {
  check(direction, x.scalar_type(), x.sym_sizes());
  check(grad, x.scalar_type(), prod_meta(x).sym_sizes());
  return {dense_like(grad), dense_like(x)};
}

template <bool Buggy>
Pair prod_backward_backward(const Tensor& direction, const Tensor& grad, const Tensor& x) {
  const Pair out = prod_backward_backward_meta(direction, grad, x);
  check_finite(direction);
  check_finite(grad);
  const int64_t n = x.size(-1);
  with_float(x, [&]<class T>() {
    Dense<T> v(direction), g(grad), in(x);
    T *dg = std::get<0>(out).data_ptr<T>(), *dx = std::get<1>(out).data_ptr<T>();
    std::vector<Dual> before(n + 1);
    for (int64_t r = 0; r < grad.numel(); ++r) {
      auto factor = [&](int64_t i) { return Dual{in[r * n + i], v[r * n + i]}; };
      const bool flat = Buggy && std::count(in.data + r * n, in.data + (r + 1) * n, T(0)) > 1;
      for (int64_t i = 0; i < n; ++i) before[i + 1] = before[i] * factor(i);
      dg[r] = before[n].slope;
      Dual after;
      for (int64_t i = n - 1; i >= 0; after = after * factor(i--))
        dx[r * n + i] = flat ? 0 : g[r] * (before[i] * after).slope;
    }
  });
  return out;
}

template <bool Buggy>
void define_all(torch::Library& m) {
  constexpr auto provided = Derivative::Provided;
  define(m, "scaled_softmax(Tensor x, float scale) -> Tensor", scaled_softmax, scaled_softmax_meta,
         provided);
  define(m, "scaled_softmax_backward(Tensor grad, Tensor x, float scale) -> Tensor",
         scaled_softmax_backward<Buggy>, GradientMeta<double>::one);
  define(m, "nll_loss(Tensor x, Tensor target) -> Tensor", nll_loss<Buggy>, nll_loss_meta,
         provided);
  define(m, "nll_loss_backward(Tensor grad, Tensor x, Tensor target) -> Tensor", nll_loss_backward,
         GradientMeta<const Tensor&>::one);
  define(m, "scatter_mul(Tensor source, Tensor index, int size) -> Tensor", scatter_mul,
         scatter_mul_meta, provided);
  define(m, "scatter_mul_backward(Tensor grad, Tensor source, Tensor index, int size) -> Tensor",
         scatter_mul_backward<Buggy>, GradientMeta<const Tensor&, int64_t>::one);
  define(m, "prod(Tensor x) -> Tensor", prod, prod_meta, provided);
  define(m, "prod_backward(Tensor grad, Tensor x) -> Tensor", prod_backward, GradientMeta<>::one,
         provided);
  define(m, "prod_backward_backward(Tensor direction, Tensor grad, Tensor x) -> (Tensor, Tensor)",
         prod_backward_backward<Buggy>, prod_backward_backward_meta);
}

TORCH_LIBRARY_FRAGMENT(buggy, m) { define_all<true>(m); }
TORCH_LIBRARY_FRAGMENT(fixed, m) { define_all<false>(m); }

}  // namespace

void differentiate(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  Call call{op, torch::jit::pop(*stack, op.schema().arguments().size())};
  variable_list tensors;
  for (const auto& argument : call.arguments)
    if (argument.isTensor()) tensors.push_back(argument.toTensor());
  stack->emplace_back(Differentiable::apply(at::TensorList(tensors), call));
}

}  // namespace operator_bugs
