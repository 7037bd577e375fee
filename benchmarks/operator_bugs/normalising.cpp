// Normalisations, softmaxes and attention, for inference.
#include <ATen/ops/empty_like.h>

#include "common.h"

namespace operator_bugs {
namespace {

Tensor rows_meta(const Tensor& x) {
  TORCH_CHECK(x.dim() >= 1, "expected at least one dimension");
  return dense_like(x);
}

Tensor rms_norm_meta(const Tensor& x, const Tensor& weight, double) {
  Tensor out = rows_meta(x);
  check(weight, x.scalar_type(), {x.sym_size(-1)});
  return out;
}

template <bool Buggy>
Tensor rms_norm(const Tensor& x, const Tensor& weight, double eps) {
  Tensor out = rms_norm_meta(x, weight, eps);
  const Tensor source = Buggy ? x : x.contiguous();
  const int64_t n = x.size(-1), rows = row_count(x);
  with_float_or_half(x, [&]<class T>() {
    using A = at::opmath_type<T>;
    Dense<T> w(weight);
    for (int64_t r = 0; r < rows; ++r) {
      const T* in = source.const_data_ptr<T>() + r * n;
      T* y = out.data_ptr<T>() + r * n;
      double squares = 0;
      for (int64_t i = 0; i < n; ++i) squares += A(in[i]) * A(in[i]);
      const A scale = 1 / std::sqrt(A(squares) / n + A(eps));
      for (int64_t i = 0; i < n; ++i) y[i] = A(in[i]) * scale * A(w[i]);
    }
  });
  return out;
}

// The mean and the biased variance, in two passes.
template <class T>
std::pair<double, double> moments(const T* x, int64_t n) {
  double sum = 0, squares = 0;
  for (int64_t i = 0; i < n; ++i) sum += double(x[i]);
  const double mean = sum / n;
  for (int64_t i = 0; i < n; ++i) squares += (double(x[i]) - mean) * (double(x[i]) - mean);
  return {mean, squares / n};
}

Tensor layer_norm_meta(const Tensor& x, const Tensor& weight, const Tensor& bias, double eps) {
  Tensor out = rms_norm_meta(x, weight, eps);
  check(bias, x.scalar_type(), weight.sym_sizes());
  return out;
}

template <bool Buggy>
Tensor layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, double eps) {
  Tensor out = layer_norm_meta(x, weight, bias, eps);
  const int64_t n = x.size(-1), rows = row_count(x);
  const int64_t blocks = std::min<int64_t>(rows, 65535);  // CUDA's limit on a grid's height
  with_float_or_half(x, [&]<class T>() {
    Dense<T> in(x), w(weight), b(bias);
    T* y = out.data_ptr<T>();
    for (int64_t block = 0; block < blocks; ++block)
      for (int64_t r = block; r < (Buggy ? blocks : rows); r += blocks) {
        const auto [mean, variance] = moments(in.data + r * n, n);
        const double scale = 1 / std::sqrt(variance + eps);
        for (int64_t i = 0; i < n; ++i)
          y[r * n + i] = (double(in[r * n + i]) - mean) * scale * double(w[i]) + double(b[i]);
      }
  });
  return out;
}

Tensor group_norm_meta(const Tensor& x, int64_t groups, double) {
  TORCH_CHECK(x.dim() >= 2, "expected a batch and a channel dimension");
  TORCH_CHECK(groups > 0 && x.sym_size(1) % groups == 0, "groups must divide the channels");
  return dense_like(x);
}

template <bool Buggy>
Tensor group_norm(const Tensor& x, int64_t groups, double eps) {
  Tensor out = group_norm_meta(x, groups, eps);
  if (x.numel() == 0) return out;
  const int64_t n = x.numel() / x.size(0) / groups;
  with_float(x, [&]<class T>() {
    Dense<T> in(x);
    T* y = out.data_ptr<T>();
    for (int64_t start = 0; start < x.numel(); start += n) {
      double mean, variance;
      if (Buggy) {
        T sum = 0, squares = 0;
        for (int64_t i = start; i < start + n; ++i) sum += in[i], squares += in[i] * in[i];
        mean = sum / n;
        variance = std::max(squares / n - T(mean) * T(mean), T(0));
      } else {
        std::tie(mean, variance) = moments(in.data + start, n);
      }
      const double scale = 1 / std::sqrt(variance + eps);
      for (int64_t i = start; i < start + n; ++i) y[i] = (in[i] - mean) * scale;
    }
  });
  return out;
}

template <bool Buggy>
Tensor batch_norm_meta(const Tensor& x, const Tensor& mean, const Tensor& variance, double) {
  TORCH_CHECK(x.dim() >= 2, "expected a batch and a channel dimension");
  check(mean, x.scalar_type(), {x.sym_size(1)});
  check(variance, x.scalar_type(), {x.sym_size(1)});
  return Buggy ? at::empty_like(x) : dense_like(x);
}

Tensor batch_norm(const Tensor& x, const Tensor& mean, const Tensor& variance, double eps) {
  Tensor out = batch_norm_meta<false>(x, mean, variance, eps);
  if (x.numel() == 0) return out;
  const int64_t channels = x.size(1), planes = x.size(0) * channels, n = x.numel() / planes;
  with_float(x, [&]<class T>() {
    Dense<T> in(x), m(mean), v(variance);
    T* y = out.data_ptr<T>();
    for (int64_t p = 0; p < planes; ++p) {
      const T centre = m[p % channels], deviation = std::sqrt(v[p % channels] + T(eps));
      for (int64_t i = p * n; i < (p + 1) * n; ++i) y[i] = (in[i] - centre) / deviation;
    }
  });
  return out;
}

template <bool Buggy>
Tensor log_softmax(const Tensor& x) {
  constexpr int64_t kLanes = 8;
  Tensor out = rows_meta(x);
  const int64_t n = x.size(-1), rows = row_count(x);
  with_float(x, [&]<class T>() {
    Dense<T> in(x);
    T* y = out.data_ptr<T>();
    for (int64_t r = 0; r < rows; ++r) {
      auto each_lane = [&](auto visit) {
        for (int64_t start = 0; start < n; start += kLanes) {
          const int64_t loaded = std::min(kLanes, n - start);
          T lanes[kLanes] = {};
          std::copy_n(in.data + r * n + start, loaded, lanes);
          for (int64_t i = 0; i < (Buggy ? kLanes : loaded); ++i) visit(lanes[i]);
        }
      };
      double top = -INFINITY, sum = 0;
      each_lane([&](double value) { top = std::max(top, value); });
      each_lane([&](double value) { sum += std::exp(value - top); });
      const double log_sum = std::log(sum);
      for (int64_t i = r * n; i < (r + 1) * n; ++i) y[i] = in[i] - top - log_sum;
    }
  });
  return out;
}

Tensor alibi_softmax_meta(const Tensor& scores, const Tensor& bias, double) {
  check_rank(scores, 4);
  check(bias, scores.scalar_type(), scores.sym_sizes().slice(2));
  return dense_like(scores);
}

template <bool Buggy>
Tensor alibi_softmax(const Tensor& scores, const Tensor& bias, double max_bias) {
  Tensor out = alibi_softmax_meta(scores, bias, max_bias);
  const int64_t heads = scores.size(1), queries = scores.size(2), n = scores.size(3);
  with_float(scores, [&]<class T>() {
    Dense<T> in(scores), b(bias);
    for (int64_t r = 0, rows = row_count(scores); r < rows; ++r) {
      const int64_t head = Buggy ? r / queries : r / queries % heads;
      const T slope = std::exp2(-max_bias * (head + 1) / heads);
      T* y = out.data_ptr<T>() + r * n;
      double top = -INFINITY, sum = 0;
      for (int64_t i = 0; i < n; ++i) {
        y[i] = in[r * n + i] + slope * b[r % queries * n + i];
        top = std::max<double>(top, y[i]);
      }
      for (int64_t i = 0; i < n; ++i) sum += y[i] = std::exp(y[i] - top);
      for (int64_t i = 0; i < n; ++i) y[i] /= sum;
    }
  });
  return out;
}

Tensor attention_meta(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& mask) {
  check_rank(q, 3);
  check_rank(k, 3);
  TORCH_CHECK(q.sym_size(2) > 0, "the head size must be positive");
  check(k, q.scalar_type(), {q.sym_size(0), k.sym_size(1), q.sym_size(2)});
  check(v, q.scalar_type(), k.sym_sizes());
  check(mask, q.scalar_type(), {q.sym_size(1), k.sym_size(1)});
  return dense_like(q);
}

// Takes the keys a block at a time, rescaling the running sums whenever the maximum grows.
template <bool Buggy>
Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& mask) {
  constexpr int64_t kBlock = 512;
  Tensor out = attention_meta(q, k, v, mask);
  const int64_t queries = q.size(1), keys = k.size(1), d = q.size(2);
  if (keys == 0) return out.zero_();
  with_float(q, [&]<class T>() {
    Dense<T> query(q), key(k), value(v), bias(mask);
    T* y = out.data_ptr<T>();
    T score[kBlock];
    for (int64_t r = 0, rows = row_count(q); r < rows; ++r) {
      std::vector<double> mixed(d);
      double sum = 0;
      T top = -INFINITY;
      for (int64_t start = 0; start < keys; start += kBlock) {
        const int64_t count = std::min(kBlock, keys - start), first = r / queries * keys + start;
        const T previous = top;
        for (int64_t j = 0; j < count; ++j) {
          double dot = 0;
          for (int64_t i = 0; i < d; ++i) dot += query[r * d + i] * key[(first + j) * d + i];
          score[j] = T(dot) / std::sqrt(T(d)) + bias[r % queries * keys + start + j];
          top = std::max(top, score[j]);
        }
        const T shift = !Buggy && top == -INFINITY ? 0 : top;
        const T rescale = std::exp(previous - shift);
        sum *= rescale;
        for (double& part : mixed) part *= rescale;
        for (int64_t j = 0; j < count; ++j) {
          const double weight = std::exp(score[j] - shift);
          sum += weight;
          for (int64_t i = 0; i < d; ++i) mixed[i] += weight * value[(first + j) * d + i];
        }
      }
      for (int64_t i = 0; i < d; ++i) y[r * d + i] = mixed[i] / sum;
    }
  });
  return out;
}

template <bool Buggy>
void define_all(torch::Library& m) {
  define(m, "rms_norm(Tensor x, Tensor weight, float eps) -> Tensor", rms_norm<Buggy>,
         rms_norm_meta);
  define(m, "layer_norm(Tensor x, Tensor weight, Tensor bias, float eps) -> Tensor",
         layer_norm<Buggy>, layer_norm_meta);
  define(m, "group_norm(Tensor x, int groups, float eps) -> Tensor", group_norm<Buggy>,
         group_norm_meta);
  define(m, "batch_norm(Tensor x, Tensor mean, Tensor variance, float eps) -> Tensor", batch_norm,
         batch_norm_meta<Buggy>);
  define(m, "log_softmax(Tensor x) -> Tensor", log_softmax<Buggy>, rows_meta);
  define(m, "alibi_softmax(Tensor scores, Tensor bias, float max_bias) -> Tensor",
         alibi_softmax<Buggy>, alibi_softmax_meta);
  define(m, "attention(Tensor q, Tensor k, Tensor v, Tensor mask) -> Tensor", attention<Buggy>,
         attention_meta);
}

TORCH_LIBRARY_FRAGMENT(buggy, m) { define_all<true>(m); }
TORCH_LIBRARY_FRAGMENT(fixed, m) { define_all<false>(m); }

}  // namespace
}  // namespace operator_bugs
