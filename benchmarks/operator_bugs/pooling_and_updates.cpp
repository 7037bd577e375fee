// Pooling, matrix products, and operators that write into their arguments. None has a derivative.
#include <limits>

#include "common.h"

namespace operator_bugs {
namespace {

Tensor max_pool1d_meta(const Tensor& x, int64_t kernel, int64_t stride) {
  check_rank(x, 3);
  TORCH_CHECK(kernel > 0 && stride > 0 && x.sym_size(2) >= kernel, "no window fits");
  return x.new_empty_symint({x.sym_size(0), x.sym_size(1), (x.sym_size(2) - kernel) / stride + 1});
}

template <bool Buggy>
Tensor max_pool1d(const Tensor& x, int64_t kernel, int64_t stride) {
  Tensor out = max_pool1d_meta(x, kernel, stride);
  const int64_t n = x.size(2), windows = out.size(2);
  with_float_or_half(x, [&]<class T>() {
    using A = at::opmath_type<T>;
    Dense<T> in(x);
    T* y = out.data_ptr<T>();
    for (int64_t o = 0; o < out.numel(); ++o) {
      const T* window = in.data + o / windows * n + o % windows * stride;
      A best = -std::numeric_limits<A>::infinity();
      for (int64_t i = 0; i < kernel; ++i) {
        const A value = window[i];
        if (value > best || (!Buggy && std::isnan(value))) best = value;
      }
      y[o] = best;
    }
  });
  return out;
}

Tensor embedding_bag_meta(const Tensor& weight, const Tensor& indices, const Tensor& offsets) {
  check_rank(weight, 2);
  check(indices, at::kLong, {indices.sym_numel()});
  check(offsets, at::kLong, {offsets.sym_numel()});
  TORCH_CHECK(offsets.sym_numel() > 0, "expected at least one bag");
  return weight.new_empty_symint({offsets.sym_size(0), weight.sym_size(1)});
}

template <bool Buggy>
Tensor embedding_bag(const Tensor& weight, const Tensor& indices, const Tensor& offsets) {
  Tensor out = embedding_bag_meta(weight, indices, offsets);
  check_indices(indices, weight.size(0));
  check_indices(offsets, indices.numel() + 1);
  const int64_t bags = offsets.numel(), d = weight.size(1);
  Dense<int64_t> index(indices), offset(offsets);
  TORCH_CHECK(offset[0] == 0 && std::is_sorted(offset.data, offset.data + bags),
              "offsets must rise from 0");
  with_float(weight, [&]<class T>() {
    Dense<T> w(weight);
    T* y = out.data_ptr<T>();
    for (int64_t bag = 0; bag < bags; ++bag) {
      const int64_t begin = offset[bag], end = bag + 1 < bags ? offset[bag + 1] : indices.numel();
      const int64_t count = Buggy ? end - begin : std::max<int64_t>(end - begin, 1);
      for (int64_t i = 0; i < d; ++i) {
        double sum = 0;
        for (int64_t j = begin; j < end; ++j) sum += w[index[j] * d + i];
        y[bag * d + i] = sum / count;
      }
    }
  });
  return out;
}

Tensor roi_align_meta(const Tensor& image, const Tensor& boxes, int64_t size, bool) {
  check_rank(image, 3);
  check_rank(boxes, 2);
  check(boxes, image.scalar_type(), {boxes.sym_size(0), 4});
  TORCH_CHECK(size > 0 && image.sym_size(1) > 0 && image.sym_size(2) > 0, "nothing to sample");
  return image.new_empty_symint({boxes.sym_size(0), image.sym_size(0), size, size});
}

// One bilinear sample at the centre of each bin. Boxes are (x1, y1, x2, y2).
template <bool Buggy>
Tensor roi_align(const Tensor& image, const Tensor& boxes, int64_t size, bool aligned) {
  Tensor out = roi_align_meta(image, boxes, size, aligned);
  check_finite(boxes);
  const int64_t channels = image.size(0), height = image.size(1), width = image.size(2);
  with_float(image, [&]<class T>() {
    Dense<T> in(image), box(boxes);
    auto locate = [&](T start, T end, int64_t bin, int64_t limit) {
      T extent = end - start;
      if (Buggy || !aligned) extent = std::max(extent, T(1));
      const T centre = start - T(aligned ? 0.5 : 0) + extent * ((bin + T(0.5)) / size);
      const T at = std::clamp(centre, T(0), T(limit - 1));
      const int64_t low = std::min(int64_t(at), limit - 1);
      return std::tuple(low, std::min(low + 1, limit - 1), at - low);
    };
    T* y = out.data_ptr<T>();
    for (int64_t o = 0; o < out.numel(); ++o) {
      const int64_t plane = o / (size * size);
      const T* b = box.data + plane / channels * 4;
      const T* pixels = in.data + plane % channels * height * width;
      const auto [top, bottom, fy] = locate(b[1], b[3], o / size % size, height);
      const auto [left, right, fx] = locate(b[0], b[2], o % size, width);
      const T first = pixels[top * width + left] * (1 - fy) + pixels[bottom * width + left] * fy;
      const T last = pixels[top * width + right] * (1 - fy) + pixels[bottom * width + right] * fy;
      y[o] = first * (1 - fx) + last * fx;
    }
  });
  return out;
}

Tensor baddbmm_meta(const Tensor& bias, const Tensor& a, const Tensor& b, double) {
  check_rank(bias, 3);
  check_rank(a, 3);
  check(a, bias.scalar_type(), {bias.sym_size(0), bias.sym_size(1), a.sym_size(2)});
  check(b, bias.scalar_type(), {bias.sym_size(0), a.sym_size(2), bias.sym_size(2)});
  return dense_like(bias);
}

template <bool Buggy>
Tensor baddbmm(const Tensor& bias, const Tensor& a, const Tensor& b, double beta) {
  Tensor out = baddbmm_meta(bias, a, b, beta);
  if (beta != 0) out.copy_(bias);
  const int64_t m = a.size(1), k = a.size(2), n = b.size(2);
  with_float(a, [&]<class T>() {
    Dense<T> left(a), right(b);
    T* y = out.data_ptr<T>();
    for (int64_t o = 0; o < out.numel(); ++o) {
      const int64_t row = o / n, batch = row / m;
      double sum = Buggy || beta != 0 ? beta * y[o] : 0;
      for (int64_t i = 0; i < k; ++i)
        sum += double(left[row * k + i]) * right[(batch * k + i) * n + o % n];
      y[o] = sum;
    }
  });
  return out;
}

void gemv_out_meta(const Tensor& out, const Tensor& weight, const Tensor& x) {
  check_rank(weight, 2);
  check(out, weight.scalar_type(), {weight.sym_size(0)});
  check(x, weight.scalar_type(), {weight.sym_size(1)});
}

void gemv_out(const Tensor& out, const Tensor& weight, const Tensor& x) {
  gemv_out_meta(out, weight, x);
  begin_write(out, {weight, x});
  const int64_t n = x.numel();
  with_float(x, [&]<class T>() {
    Dense<T> w(weight), in(x);
    T* y = out.data_ptr<T>();
    for (int64_t r = 0; r < out.numel(); ++r) {
      double sum = 0;
      for (int64_t i = 0; i < n; ++i) sum += double(w[r * n + i]) * in[i];
      y[r] = sum;
    }
  });
}

// The query is [tokens, heads * size] or [tokens, heads, size]. A row of the cache holds
// size / 2 cosines, then as many sines.
void rotary_embedding_meta(const Tensor& positions, const Tensor& query, const Tensor& cache) {
  check_rank(cache, 2);
  TORCH_CHECK(query.dim() == 2 || query.dim() == 3, "expected a query of 2 or 3 dimensions");
  check(positions, at::kLong, {query.sym_size(0)});
  TORCH_CHECK(cache.scalar_type() == query.scalar_type(), "query and cache differ in dtype");
  const c10::SymInt size = cache.sym_size(1);
  TORCH_CHECK(size > 0 && size % 2 == 0 && query.sym_size(-1) % size == 0, "bad head size");
}

template <bool Buggy>
void rotary_embedding(const Tensor& positions, const Tensor& query, const Tensor& cache) {
  rotary_embedding_meta(positions, query, cache);
  check_indices(positions, cache.size(0));
  begin_write(query, {cache});
  if (query.numel() == 0) return;
  const int64_t size = cache.size(1), half = size / 2, width = query.numel() / query.size(0);
  const int64_t tokens = Buggy ? query.numel() / query.size(-1) : positions.numel();
  Dense<int64_t> position(positions);
  with_float_or_half(query, [&]<class T>() {
    using A = at::opmath_type<T>;
    Dense<T> angles(cache);
    for (int64_t t = 0; t < tokens; ++t)
      for (int64_t start = 0; start < width; start += size) {
        T* head = query.data_ptr<T>() + t * width + start;
        for (int64_t i = 0; i < half; ++i) {
          const A cos = angles[position[t] * size + i], sin = angles[position[t] * size + half + i];
          const A first = head[i], second = head[half + i];
          head[i] = first * cos - second * sin;
          head[half + i] = second * cos + first * sin;
        }
      }
  });
}

void adam_step_meta(const Tensor& param, const Tensor& grad, const Tensor& mean,
                    const Tensor& square, double, double beta1, double beta2, double,
                    int64_t step) {
  for (const Tensor& other : {grad, mean, square})
    check(other, param.scalar_type(), param.sym_sizes());
  TORCH_CHECK(step > 0, "steps count from 1");
  TORCH_CHECK(0 <= beta1 && beta1 < 1 && 0 <= beta2 && beta2 < 1, "betas must be in [0, 1)");
}

template <bool Buggy>
void adam_step(const Tensor& param, const Tensor& grad, const Tensor& mean, const Tensor& square,
               double lr, double beta1, double beta2, double eps, int64_t step) {
  adam_step_meta(param, grad, mean, square, lr, beta1, beta2, eps, step);
  begin_write(param, {grad, mean, square});
  begin_write(mean, {grad, square});
  begin_write(square, {grad});
  const int64_t n = Buggy ? param.size(0) : param.numel();
  with_float(param, [&]<class T>() {
    Dense<T> g(grad);
    T *p = param.data_ptr<T>(), *m = mean.data_ptr<T>(), *v = square.data_ptr<T>();
    const T rate = lr / (1 - std::pow(beta1, step)), correction = 1 - std::pow(beta2, step);
    for (int64_t i = 0; i < n; ++i) {
      m[i] = T(beta1) * m[i] + T(1 - beta1) * g[i];
      v[i] = T(beta2) * v[i] + T(1 - beta2) * g[i] * g[i];
      p[i] -= rate * m[i] / (std::sqrt(v[i] / correction) + T(eps));
    }
  });
}

template <bool Buggy>
void define_all(torch::Library& m) {
  define(m, "max_pool1d(Tensor x, int kernel, int stride) -> Tensor", max_pool1d<Buggy>,
         max_pool1d_meta);
  define(m, "embedding_bag(Tensor weight, Tensor indices, Tensor offsets) -> Tensor",
         embedding_bag<Buggy>, embedding_bag_meta);
  define(m, "roi_align(Tensor image, Tensor boxes, int size, bool aligned) -> Tensor",
         roi_align<Buggy>, roi_align_meta);
  define(m, "baddbmm(Tensor bias, Tensor a, Tensor b, float beta) -> Tensor", baddbmm<Buggy>,
         baddbmm_meta);
  define(m,
         Buggy ? "gemv_out(Tensor out, Tensor weight, Tensor x) -> ()"
               : "gemv_out(Tensor(a!) out, Tensor weight, Tensor x) -> ()",
         gemv_out, gemv_out_meta, Derivative::InPlace);
  define(m, "rotary_embedding(Tensor positions, Tensor(a!) query, Tensor cache) -> ()",
         rotary_embedding<Buggy>, rotary_embedding_meta, Derivative::InPlace);
  define(m,
         "adam_step(Tensor(a!) param, Tensor grad, Tensor(b!) mean, Tensor(c!) square, float lr, "
         "float beta1, float beta2, float eps, int step) -> ()",
         adam_step<Buggy>, adam_step_meta, Derivative::InPlace);
}

TORCH_LIBRARY_FRAGMENT(buggy, m) { define_all<true>(m); }
TORCH_LIBRARY_FRAGMENT(fixed, m) { define_all<false>(m); }

}  // namespace
}  // namespace operator_bugs
