// Runs a GGUF file through llama.cpp's public API, and shows torch-parity each of its results.
#pragma once

#include <llama-cpp.h>
#include <parity/tap.h>
#include <torch/torch.h>

#include <cstdio>

namespace port {

class Runner {
 public:
  explicit Runner(const std::string& path) {
    llama_log_set(log_errors, nullptr);
    llama_backend_init();
    ggml_backend_dev_t no_gpus[] = {nullptr};  // `tap` reads the host's memory
    llama_model_params loading = llama_model_default_params();
    loading.devices = no_gpus;
    model_.reset(llama_model_load_from_file(path.c_str(), loading));
    TORCH_CHECK(model_, "llama.cpp cannot load ", path);

    llama_context_params running = llama_context_default_params();
    running.n_ctx = running.n_batch = running.n_ubatch = 256;
    running.n_threads = running.n_threads_batch = 1;
    // The default cache and flash attention round to F16, even for an F32 file.
    running.type_k = running.type_v = GGML_TYPE_F32;
    running.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_DISABLED;
    running.cb_eval = tap;
    context_.reset(llama_init_from_model(model_.get(), running));
    TORCH_CHECK(context_, "llama.cpp cannot make a context for ", path);
  }

  // The logits of these tokens, which follow those of the earlier calls.
  torch::Tensor forward(const torch::Tensor& ids) {
    TORCH_CHECK(ids.dim() == 2 && ids.size(0) == 1, "expected one sequence, got ", ids.sizes());
    const torch::Tensor tokens = ids.to(torch::kInt).contiguous();
    std::vector<int8_t> wanted(tokens.numel(), true);  // by default, only the last has logits
    llama_batch batch = llama_batch_get_one(tokens.data_ptr<llama_token>(), tokens.numel());
    batch.logits = wanted.data();
    TORCH_CHECK(llama_decode(context_.get(), batch) == 0, "llama_decode failed");
    const int64_t vocabulary = llama_vocab_n_tokens(llama_model_get_vocab(model_.get()));
    return torch::from_blob(llama_get_logits(context_.get()), {1, ids.size(1), vocabulary}).clone();
  }

 private:
  static void log_errors(ggml_log_level level, const char* text, void*) {
    if (level == GGML_LOG_LEVEL_ERROR) std::fputs(text, stderr);
  }

  // llama.cpp first asks whether a result is wanted, and calls again once it is computed.
  static bool tap(ggml_tensor* result, bool is_asking, void*) {
    if (is_asking) return result->type == GGML_TYPE_F32;
    const auto& [ne, nb] = std::tie(result->ne, result->nb);  // sizes, and strides in bytes
    std::vector<float> values;
    values.reserve(ggml_nelements(result));
    for (int64_t row = 0; row < ggml_nrows(result); ++row) {
      const char* start = static_cast<const char*>(result->data) + row % ne[1] * nb[1] +
                          row / ne[1] % ne[2] * nb[2] + row / ne[1] / ne[2] * nb[3];
      for (int64_t column = 0; column < ne[0]; ++column) {
        values.push_back(*reinterpret_cast<const float*>(start + column * nb[0]));
      }
    }
    parity_tap(values.data(), values.size());
    return true;
  }

  llama_model_ptr model_;
  llama_context_ptr context_;
};

}  // namespace port
