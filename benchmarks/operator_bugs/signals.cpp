// Differentiable operators on signals, images and point clouds.
#include <ATen/Parallel.h>

#include "common.h"

namespace operator_bugs {
namespace {

Tensor unfold_meta(const Tensor& x, int64_t kernel, int64_t pad_h, int64_t pad_w) {
  check_rank(x, 4);
  TORCH_CHECK(kernel > 0 && pad_h >= 0 && pad_w >= 0, "bad kernel or padding");
  const auto rows = x.sym_size(2) + (2 * pad_h - kernel + 1);
  const auto columns = x.sym_size(3) + (2 * pad_w - kernel + 1);
  TORCH_CHECK(rows > 0 && columns > 0, "no window fits");
  return x.new_empty_symint({x.sym_size(0), x.sym_size(1) * (kernel * kernel), rows * columns});
}

// Calls visit(place in the patches, place in the image) for each tap that misses the padding.
template <class F>
void each_tap(const Tensor& x, int64_t kernel, int64_t rows, int64_t columns, int64_t pad_h,
              int64_t pad_w, F visit) {
  const int64_t planes = x.size(0) * x.size(1), height = x.size(2), width = x.size(3);
  for (int64_t p = 0, o = 0; p < planes; ++p)
    for (int64_t tap = 0; tap < kernel * kernel; ++tap)
      for (int64_t r = 0; r < rows; ++r)
        for (int64_t c = 0; c < columns; ++c, ++o) {
          const int64_t h = r + tap / kernel - pad_h, w = c + tap % kernel - pad_w;
          if (0 <= h && h < height && 0 <= w && w < width) visit(o, (p * height + h) * width + w);
        }
}

Tensor unfold(const Tensor& x, int64_t kernel, int64_t pad_h, int64_t pad_w) {
  Tensor out = unfold_meta(x, kernel, pad_h, pad_w).zero_();
  const int64_t rows = x.size(2) + 2 * pad_h - kernel + 1;
  with_float(x, [&]<class T>() {
    Dense<T> in(x);
    T* y = out.data_ptr<T>();
    each_tap(x, kernel, rows, out.size(2) / rows, pad_h, pad_w,
             [&](int64_t o, int64_t i) { y[o] = in[i]; });
  });
  return out;
}

template <bool Buggy>
Tensor unfold_backward(const Tensor& grad, const Tensor& x, int64_t kernel, int64_t pad_h,
                       int64_t pad_w) {
  check(grad, x.scalar_type(), unfold_meta(x, kernel, pad_h, pad_w).sym_sizes());
  Tensor out = dense_like(x).zero_();
  const int64_t rows = x.size(2) + 2 * pad_h - kernel + 1;
  with_float(x, [&]<class T>() {
    Dense<T> g(grad);
    T* dx = out.data_ptr<T>();
    each_tap(x, kernel, rows, grad.size(2) / rows, pad_h, Buggy ? pad_h : pad_w,
             [&](int64_t o, int64_t i) { dx[i] += g[o]; });
  });
  return out;
}

Tensor resize_nearest_meta(const Tensor& x, int64_t size) {
  check_rank(x, 3);
  TORCH_CHECK(size > 0 && x.sym_size(2) > 0, "lengths must be positive");
  return x.new_empty_symint({x.sym_size(0), x.sym_size(1), size});
}

Tensor resize_nearest(const Tensor& x, int64_t size) {
  Tensor out = resize_nearest_meta(x, size);
  const int64_t n = x.size(2);
  with_float(x, [&]<class T>() {
    Dense<T> in(x);
    T* y = out.data_ptr<T>();
    for (int64_t o = 0; o < out.numel(); ++o) y[o] = in[o / size * n + o % size * n / size];
  });
  return out;
}

// Each input gathers from the outputs that copied it, so that no two write to one place.
template <bool Buggy>
Tensor resize_nearest_backward(const Tensor& grad, const Tensor& x, int64_t size) {
  check(grad, x.scalar_type(), resize_nearest_meta(x, size).sym_sizes());
  Tensor out = dense_like(x);
  const int64_t n = x.size(2);
  auto first_copy = [&](int64_t i) { return (i * size + (Buggy ? 0 : n - 1)) / n; };
  with_float(x, [&]<class T>() {
    Dense<T> g(grad);
    T* dx = out.data_ptr<T>();
    for (int64_t i = 0; i < x.numel(); ++i) {
      double sum = 0;
      for (int64_t o = first_copy(i % n); o < first_copy(i % n + 1); ++o)
        sum += g[i / n * size + o];
      dx[i] = sum;
    }
  });
  return out;
}

Tensor conv1d_meta(const Tensor& x, const Tensor& weight) {
  check_rank(x, 3);
  check_rank(weight, 3);
  check(weight, x.scalar_type(), {weight.sym_size(0), x.sym_size(1), weight.sym_size(2)});
  const auto length = x.sym_size(2) - weight.sym_size(2) + 1;
  TORCH_CHECK(weight.sym_numel() > 0 && length > 0, "no window fits");
  return x.new_empty_symint({x.sym_size(0), weight.sym_size(0), length});
}

Tensor conv1d(const Tensor& x, const Tensor& weight) {
  Tensor out = conv1d_meta(x, weight);
  const int64_t filters = weight.size(0), channels = x.size(1), taps = weight.size(2);
  const int64_t n = x.size(2), length = out.size(2);
  with_float(x, [&]<class T>() {
    Dense<T> in(x), w(weight);
    T* y = out.data_ptr<T>();
    for (int64_t o = 0; o < out.numel(); ++o) {
      const int64_t t = o % length, f = o / length % filters, b = o / length / filters;
      double sum = 0;
      for (int64_t c = 0; c < channels; ++c)
        for (int64_t k = 0; k < taps; ++k)
          sum += double(in[(b * channels + c) * n + t + k]) * w[(f * channels + c) * taps + k];
      y[o] = sum;
    }
  });
  return out;
}

template <bool Buggy>
Pair conv1d_backward(const Tensor& grad, const Tensor& x, const Tensor& weight) {
  check(grad, x.scalar_type(), conv1d_meta(x, weight).sym_sizes());
  Tensor grad_x = dense_like(x), grad_weight = dense_like(weight);
  const int64_t filters = weight.size(0), channels = x.size(1), taps = weight.size(2);
  const int64_t n = x.size(2), length = grad.size(2);
  with_float(x, [&]<class T>() {
    Dense<T> g(grad), in(x), w(weight);
    std::vector<double> dx(x.numel()), dw(weight.numel());
    auto samples = [&](int64_t begin, int64_t end) {
      for (int64_t b = begin; b < end; ++b)
        for (int64_t j = 0; j < weight.numel(); ++j) {
          const int64_t f = j / taps / channels, c = j / taps % channels;
          for (int64_t t = 0; t < length; ++t) {
            const int64_t i = (b * channels + c) * n + t + j % taps;
            const double incoming = g[(b * filters + f) * length + t];
            dx[i] += incoming * w[j];
            dw[j] += incoming * in[i];
          }
        }
    };
    Buggy ? at::parallel_for(0, x.size(0), 20, samples) : samples(0, x.size(0));
    std::copy(dx.begin(), dx.end(), grad_x.data_ptr<T>());
    std::copy(dw.begin(), dw.end(), grad_weight.data_ptr<T>());
  });
  return {grad_x, grad_weight};
}

Tensor lfilter_meta(const Tensor& x, const Tensor& feedback) {
  check_rank(x, 2);
  check(feedback, x.scalar_type(), {feedback.sym_numel()});
  return dense_like(x);
}

// y[t] = x[t] - sum(feedback[k] * y[t - 1 - k]), from rest.
Tensor run_filter(const Tensor& x, const Tensor& feedback) {
  Tensor out = lfilter_meta(x, feedback);
  TORCH_CHECK(x.is_contiguous(), "expected a contiguous signal");
  check_finite(feedback);
  const int64_t n = x.size(1), order = feedback.numel();
  with_float(x, [&]<class T>() {
    Dense<T> a(feedback);
    const T* in = x.const_data_ptr<T>();
    T* y = out.data_ptr<T>();
    for (int64_t i = 0; i < x.numel(); ++i) {
      double sum = 0;
      for (int64_t k = 0; k < std::min(order, i % n); ++k) sum += a[k] * y[i - 1 - k];
      y[i] = in[i] - T(sum);
    }
  });
  return out;
}

Tensor lfilter(const Tensor& x, const Tensor& feedback) {
  return run_filter(x.contiguous(), feedback);
}

// The adjoint of the filter is the same filter, run backwards in time.
template <bool Buggy>
Pair lfilter_backward(const Tensor& grad, const Tensor& x, const Tensor& feedback) {
  const Tensor filtered = lfilter(x, feedback);
  check(grad, x.scalar_type(), x.sym_sizes());
  const Tensor reversed = grad.flip(1);
  Tensor grad_x = run_filter(Buggy ? reversed : reversed.contiguous(), feedback).flip(1);
  Tensor grad_feedback = dense_like(feedback);
  const int64_t n = x.size(1);
  with_float(x, [&]<class T>() {
    Dense<T> dx(grad_x), y(filtered);
    for (int64_t k = 0; k < feedback.numel(); ++k) {
      double sum = 0;
      for (int64_t i = 0; i < x.numel(); ++i) sum -= double(dx[i]) * (i % n > k ? y[i - 1 - k] : 0);
      grad_feedback.data_ptr<T>()[k] = sum;
    }
  });
  return {grad_x, grad_feedback};
}

Tensor three_interpolate_meta(const Tensor& features, const Tensor& weight, const Tensor& index) {
  check_rank(features, 3);
  check_rank(weight, 3);
  check(weight, features.scalar_type(), {features.sym_size(0), weight.sym_size(1), 3});
  check(index, at::kLong, weight.sym_sizes());
  return features.new_empty_symint({weight.sym_size(0), features.sym_size(1), weight.sym_size(1)});
}

template <class T>
void blend(const Tensor& from, const Tensor& weight, const Tensor& index, const Tensor& to) {
  Dense<T> in(from), w(weight);
  Dense<int64_t> neighbour(index);
  const int64_t channels = from.size(1), m = from.size(2), n = to.size(2);
  T* y = to.data_ptr<T>();
  for (int64_t o = 0; o < to.numel(); ++o) {
    const int64_t plane = o / n, first = (plane / channels * n + o % n) * 3;
    y[o] = 0;
    for (int64_t j = first; j < first + 3; ++j) y[o] += in[plane * m + neighbour[j]] * w[j];
  }
}

Tensor three_interpolate(const Tensor& features, const Tensor& weight, const Tensor& index) {
  Tensor out = three_interpolate_meta(features, weight, index);
  check_indices(index, features.size(2));
  with_float(features, [&]<class T>() { blend<T>(features, weight, index, out); });
  return out;
}

template <bool Buggy>
Pair three_interpolate_backward(const Tensor& grad, const Tensor& features, const Tensor& weight,
                                const Tensor& index) {
  check(grad, features.scalar_type(), three_interpolate_meta(features, weight, index).sym_sizes());
  check_indices(index, features.size(2));
  Tensor grad_features = dense_like(features), grad_weight = dense_like(weight);
  const int64_t channels = features.size(1), m = features.size(2), n = grad.size(2);
  Dense<int64_t> neighbour(index);
  with_float(features, [&]<class T>() {
    Dense<T> g(grad), in(features), w(weight);
    std::vector<double> df(features.numel()), dw(weight.numel());
    for (int64_t o = 0; o < grad.numel(); ++o) {
      const int64_t plane = o / n, first = (plane / channels * n + o % n) * 3;
      for (int64_t j = first; j < first + 3; ++j) {
        df[plane * m + neighbour[j]] += g[o] * w[j];
        dw[j] += g[o] * in[plane * m + neighbour[j]];
      }
    }
    std::copy(dw.begin(), dw.end(), grad_weight.data_ptr<T>());
    if (Buggy) return blend<T>(grad, weight, index, grad_features);
    std::copy(df.begin(), df.end(), grad_features.data_ptr<T>());
  });
  return {grad_features, grad_weight};
}

Tensor pdist_meta(const Tensor& x) {
  check_rank(x, 2);
  return x.new_empty_symint({x.sym_size(0) * (x.sym_size(0) - 1) / 2});
}

Tensor pdist(const Tensor& x) {
  Tensor out = pdist_meta(x);
  const int64_t n = x.size(0), d = x.size(1);
  with_float(x, [&]<class T>() {
    Dense<T> in(x);
    T* y = out.data_ptr<T>();
    for (int64_t i = 0; i < n; ++i)
      for (int64_t j = i + 1; j < n; ++j) {
        double squares = 0;
        for (int64_t c = 0; c < d; ++c) squares += std::pow(in[i * d + c] - in[j * d + c], 2);
        *y++ = std::sqrt(squares);
      }
  });
  return out;
}

template <bool Buggy>
Tensor pdist_backward(const Tensor& grad, const Tensor& x) {
  const Tensor distances = pdist(x);
  check(grad, x.scalar_type(), distances.sym_sizes());
  Tensor out = dense_like(x);
  const int64_t n = x.size(0), d = x.size(1);
  if (!Buggy && n == 0) return out;
  with_float(x, [&]<class T>() {
    Dense<T> g(grad), in(x), distance(distances);
    std::vector<double> dx(x.numel());
    at::parallel_for(0, d, 4096 / (n * n), [&](int64_t begin, int64_t end) {
      for (int64_t i = 0, o = 0; i < n; ++i)
        for (int64_t j = i + 1; j < n; ++j, ++o)
          for (int64_t c = begin; c < end; ++c) {
            const double unit = distance[o] ? (in[i * d + c] - in[j * d + c]) / distance[o] : 0;
            dx[i * d + c] += g[o] * unit;
            dx[j * d + c] -= g[o] * unit;
          }
    });
    std::copy(dx.begin(), dx.end(), out.data_ptr<T>());
  });
  return out;
}

template <bool Buggy>
void define_all(torch::Library& m) {
  // NAME and NAME_backward, which takes the incoming gradient and then the same arguments.
  auto both = [&](std::string name, std::string arguments, auto cpu, auto meta, auto backward,
                  auto backward_meta, const char* gradients = "Tensor") {
    define(m, name + "(" + arguments + ") -> Tensor", cpu, meta, Derivative::Provided);
    define(m, name + "_backward(Tensor grad, " + arguments + ") -> " + gradients, backward,
           backward_meta);
  };
  const char* two = "(Tensor, Tensor)";
  both("unfold", "Tensor x, int kernel, int pad_h, int pad_w", unfold, unfold_meta,
       unfold_backward<Buggy>, GradientMeta<int64_t, int64_t, int64_t>::one);
  both("resize_nearest", "Tensor x, int size", resize_nearest, resize_nearest_meta,
       resize_nearest_backward<Buggy>, GradientMeta<int64_t>::one);
  both("conv1d", "Tensor x, Tensor weight", conv1d, conv1d_meta, conv1d_backward<Buggy>,
       GradientMeta<>::two, two);
  both("lfilter", "Tensor x, Tensor feedback", lfilter, lfilter_meta, lfilter_backward<Buggy>,
       GradientMeta<>::two, two);
  both("three_interpolate", "Tensor features, Tensor weight, Tensor index", three_interpolate,
       three_interpolate_meta, three_interpolate_backward<Buggy>, GradientMeta<const Tensor&>::two,
       two);
  both("pdist", "Tensor x", pdist, pdist_meta, pdist_backward<Buggy>, GradientMeta<>::one);
}

TORCH_LIBRARY_FRAGMENT(buggy, m) { define_all<true>(m); }
TORCH_LIBRARY_FRAGMENT(fixed, m) { define_all<false>(m); }

}  // namespace
}  // namespace operator_bugs
