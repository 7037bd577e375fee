// A ResNet with channels last, explicit padding and BatchNorm folded into the convolutions.
#pragma once

#include <torch/torch.h>

#include <cmath>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace faulty_ports {

struct ResNet {
  using Tensor = torch::Tensor;

  std::map<std::string, Tensor> weights;
  std::string fault;

  bool is(const char* name) const { return fault == name; }
  const Tensor& w(const std::string& name) const { return weights.at(name); }

  static constexpr int64_t depth = 3;

  ResNet(std::map<std::string, Tensor> state, std::string fault) : weights(std::move(state)), fault(std::move(fault)) {}

  Tensor wide(const std::string& name) const { return w(name).to(torch::kFloat); }

  Tensor conv_bn(const Tensor& x, const std::string& conv, const std::string& bn, int64_t stride = 1) const {
    auto gain = wide(bn + ".weight") * torch::rsqrt(wide(bn + ".running_var") + (is("batch_norm_eps") && bn == "blocks.2.bn1" ? 1e-3 : 1e-5));  // fault: batch_norm_eps
    auto kernel = wide(conv + ".weight") * gain.view({-1, 1, 1, 1});
    auto bias = wide(bn + ".bias") - wide(bn + ".running_mean") * gain;
    if (weights.count(conv + ".bias")) {
      bias = bias + (is("folded_bias_unscaled") ? wide(conv + ".bias") : wide(conv + ".bias") * gain);  // fault: folded_bias_unscaled
    }
    const auto pad = kernel.size(2) / 2;
    auto padded = is("same_padding") && stride == 2 ? torch::constant_pad_nd(x, {0, 1, 0, 1}) : torch::constant_pad_nd(x, {pad, pad, pad, pad});  // fault: same_padding
    return torch::conv2d(padded, kernel.to(x.dtype()), bias.to(x.dtype()), stride);
  }

  Tensor block(const Tensor& x, int64_t index) const {
    const auto p = "blocks." + std::to_string(index) + ".";
    const int64_t stride = index == 1 ? 2 : 1;
    auto shortcut = x;
    if (stride == 2) {
      shortcut = torch::avg_pool2d(x, 3, 2, 1, false, /*count_include_pad=*/is("pool_counts_padding"));  // fault: pool_counts_padding
      shortcut = conv_bn(shortcut, p + "downsample.1", p + "downsample.2");
    }
    auto y = conv_bn(x, p + "conv1", p + "bn1", stride).clamp_min(0);
    y = conv_bn(y, p + "conv2", p + "bn2");
    return torch::relu((is("relu_before_add") ? y.relu() : y) + shortcut);  // fault: relu_before_add
  }

  Tensor forward(const Tensor& images) const {
    auto x = conv_bn(images.contiguous(torch::MemoryFormat::ChannelsLast), "conv1", "bn1");
    x = torch::max_pool2d(x, 3, 2, 1).relu();
    for (int64_t i = 0; i < depth; ++i) x = block(x, i);
    // The statistics are copied because training mode updates them.
    x = torch::batch_norm(x, w("neck.weight"), w("neck.bias"), w("neck.running_mean").clone(), w("neck.running_var").clone(), /*training=*/is("batch_statistics"), 0.1, 1e-5, false);  // fault: batch_statistics
    return torch::addmm(w("fc.bias"), x.flatten(2).mean(2), w("fc.weight").t());
  }
};

}  // namespace faulty_ports
