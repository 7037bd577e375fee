#pragma once

#include <torch/torch.h>

namespace port {

constexpr int64_t kPad = 0, kImage = 1;
constexpr int64_t kPatchesPerSide = 448 / 14 / 2, kTiles = 9, kThumbnails = 1;
constexpr int64_t kImageTokens = kPatchesPerSide * kPatchesPerSide * (kTiles + kThumbnails);

struct Sample {
  std::vector<int64_t> before;
  bool has_image;
  std::vector<int64_t> after;
};

struct Batch {
  torch::Tensor token_ids;
  torch::Tensor image_pos_index;
};

inline Batch collate(const std::vector<Sample>& samples) {
  std::vector<torch::Tensor> rows;
  for (const Sample& sample : samples) {
    std::vector<int64_t> ids = sample.before;
    ids.insert(ids.end(), sample.has_image ? kImageTokens : 0, kImage);
    ids.insert(ids.end(), sample.after.begin(), sample.after.end());
    rows.push_back(torch::tensor(ids, torch::kLong));
  }
  const auto token_ids = torch::nn::utils::rnn::pad_sequence(rows, /*batch_first=*/true, kPad);
  const auto is_image = token_ids == kImage;
  const auto seen = is_image.flatten().cumsum(0).view_as(token_ids);
  return {token_ids, torch::where(is_image, seen - 1, -1)};
}

}  // namespace port
