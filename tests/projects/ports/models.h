#pragma once

#include <parity/tap.h>
#include <torch/torch.h>

#include <fstream>

namespace net {

namespace nn = torch::nn;
using torch::Tensor;

// Each model takes the name of the fault that it is to have.
struct BlockImpl : nn::Module {
  explicit BlockImpl(std::string fault) : fault(std::move(fault)) {}
  std::string fault;
  nn::Linear fc = register_module("fc", nn::Linear(6, 6));
  nn::LayerNorm norm = register_module(
      "norm", nn::LayerNorm(nn::LayerNormOptions({6}).eps(fault == "eps" ? 1e-2 : 1e-5)));
  nn::Dropout drop = fault == "unregistered" ? nn::Dropout(0.5) : register_module("drop", nn::Dropout(fault == "rate" ? 0.1 : 0.5));

  Tensor forward(const Tensor& x) {
    auto y = fault == "transposed" ? x.matmul(fc->weight) + fc->bias : fc(x);
    y.relu_();
    if (fault == "changed_input") y = y * 3;
    y = fault == "second_call" ? torch::linear(y, fc->weight) : fc(y);
    y = drop(norm(fault == "between" ? y.square() : y * y.sigmoid()));
    return fault == "residual" ? y : fault == "detached" ? x.detach() + y : x + y;
  }
};
TORCH_MODULE(Block);

struct NetImpl : nn::Module {
  explicit NetImpl(std::string fault = "") : fault(fault) {
    blocks->push_back(Block(""));
    blocks->push_back(Block(fault));
  }
  std::string fault;
  nn::Conv1d stem = register_module("stem", nn::Conv1d(3, 4, 1));
  nn::BatchNorm1d bn = register_module(
      "bn", nn::BatchNorm1d(nn::BatchNorm1dOptions(4).momentum(fault == "momentum" ? 0.5 : 0.1)));
  nn::Sequential blocks = register_module("blocks", nn::Sequential());

  Tensor forward(Tensor x, const std::optional<Tensor>& mask = {}) {
    const torch::AutoGradMode gradients(fault != "no_grad");
    x = fault == "bgr" ? x.flip(1) : fault == "unscaled" ? x : x / 255;
    // In eval mode the norm is folded into the convolution, so `stem` has no output of its own.
    const auto gain = bn->weight / (bn->running_var + 1e-5).sqrt();
    x = fault == "bgr" ? x / 255 : x;
    x = is_training() ? bn(stem(x))
                      : torch::conv1d(x, stem->weight * gain.view({4, 1, 1}),
                                      (stem->bias - bn->running_mean) * gain + bn->bias);
    if (fault == "other_draws") torch::rand(1);
    x = blocks->forward(x);
    x = mask ? x * *mask : x;
    return fault == "permuted" ? x.transpose(1, 2) : fault == "doubled" ? x * 2 : x;
  }
};
TORCH_MODULE(Net);

// Loads Python's state dict, as ports do.
inline Net load(const std::string& path, const std::string& fault) {
  std::ifstream file(path, std::ios::binary);
  const auto saved = torch::pickle_load({std::istreambuf_iterator<char>(file), {}}).toGenericDict();
  Net model;
  const torch::NoGradGuard no_grad;
  for (auto& item : model->named_parameters()) {
    if (item.key() != fault) item->copy_(saved.at(item.key()).toTensor());
  }
  for (auto& item : model->named_buffers()) {
    if (fault != "buffers") item->copy_(saved.at(item.key()).toTensor());
  }
  if (fault != "eval") model->eval();
  return model;
}

// Channels come last throughout.
struct LastImpl : nn::Module {
  explicit LastImpl(bool wrong) : wrong(wrong) {}
  bool wrong;
  nn::Conv1d a = register_module("a", nn::Conv1d(3, 4, 1));
  nn::Conv1d b = register_module("b", nn::Conv1d(4, 5, 1));
  Tensor forward(const Tensor& x) {
    const auto y = torch::linear(x.transpose(1, 2), a->weight.squeeze(2), a->bias).tanh();
    return torch::linear(y, b->weight.squeeze(2), wrong ? Tensor() : b->bias).transpose(1, 2);
  }
};

// Sums in another order than Python, so the rounding grows with the depth.
struct DeepImpl : nn::Module {
  explicit DeepImpl(int wrong) : wrong(wrong) {
    for (int index = 0; index < 40; ++index) layers.push_back(register_module(std::to_string(index), nn::Linear(64, 64)));
  }
  int wrong;
  std::vector<nn::Linear> layers;
  Tensor forward(Tensor x) {
    for (int index = 0; index < 40; ++index) {
      x = (x.flip(1).unsqueeze(1) * layers[index]->weight.flip(1)).sum(2) + layers[index]->bias * (index == wrong ? 0.9 : 1);
    }
    return x;
  }
};

struct Odd : nn::Module {
  Tensor weight = register_parameter("linear_weight", torch::zeros({6, 2}));
  Tensor bias = register_parameter("bias", torch::zeros(2));
  Tensor forward(const Tensor& x) { return x.matmul(weight) + bias; }
};

struct Language : nn::Module {
  explicit Language(const std::string& tie) {
    if (tie == "assigned") head->weight = words->weight;
    if (tie == "memory") head->weight.set_data(words->weight);
  }
  nn::Embedding words = register_module("words", nn::Embedding(5, 3));
  nn::Linear head = register_module("head", nn::Linear(nn::LinearOptions(3, 5).bias(false)));
  Tensor forward(const Tensor& ids) { return head(words(ids)); }
  Tensor forward(const Tensor& ids, double heat) { return forward(ids) / heat; }
};

inline Tensor tapped(const Tensor& x, float offset) {
  std::vector<float> values(x.const_data_ptr<float>(), x.const_data_ptr<float>() + x.numel());
  for (float& value : values) value = std::exp(value) + offset;
  parity_tap(values.data(), values.size());
  for (float& value : values) value = std::sqrt(value);
  parity_tap(values.data(), values.size());
  return torch::tensor(values).view(x.sizes());
}

struct Tied {
  struct Opaque* model = nullptr;  // no module, though a trainer's has this name
  std::map<std::string, Tensor> weights;
  Tensor forward(const Tensor& ids) const {
    TORCH_CHECK(weights.at("0.weight").is_same(weights.at("1.weight")));
    return weights.at("0.weight").index({ids}).matmul(weights.at("1.weight").t());
  }
};

// The last tensor of a safetensors file ends it.
inline Tied from_file(const std::string& path) {
  const Tensor weight = torch::empty({5, 3});
  std::ifstream file(path, std::ios::binary);
  file.seekg(-static_cast<int>(weight.nbytes()), std::ios::end).read(static_cast<char*>(weight.data_ptr()), weight.nbytes());
  return {nullptr, {{"0.weight", weight}, {"1.weight", weight}}};
}

}  // namespace net
