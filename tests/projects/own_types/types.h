#pragma once

#include <Eigen/Core>
#include <unsupported/Eigen/CXX11/Tensor>

namespace own {

using Rows = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

inline Eigen::MatrixXf product(const Eigen::MatrixXf& a, const Rows& b) { return a * b; }

inline Eigen::VectorXf row_sums(const Eigen::Ref<const Eigen::MatrixXf>& a) {
  return a.rowwise().sum();
}

// It reads the elements in the order of its own memory.
inline Rows reshaped(const Eigen::MatrixXf& a) { return Eigen::Map<const Rows>(a.data(), 4, 3); }

inline void doubled(Eigen::MatrixXf& out, const Eigen::MatrixXf& a) { out = 2 * a; }

inline void added(Eigen::Ref<Eigen::MatrixXf> out, Eigen::Map<const Rows> a) { out += a; }

inline double length(const Eigen::Vector3d& v) { return v.norm(); }

template <int Layout>
Eigen::Tensor<float, 2, Layout> middle_sums(const Eigen::Tensor<float, 3, Layout>& t) {
  return t.sum(Eigen::array<int, 1>{1});
}

class Image {
 public:
  Image(int height, int width, std::vector<float> pixels)
      : height(height), width(width), pixels(std::move(pixels)) {}
  int height, width;
  std::vector<float> pixels;
};

inline Image top_row(const Image& image) {
  return {1, image.width, {image.pixels.begin(), image.pixels.begin() + image.width}};
}

inline void darken(Image& image) {
  for (float& pixel : image.pixels) pixel /= 2;
}

}  // namespace own
