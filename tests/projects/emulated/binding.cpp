#include <torch/extension.h>

torch::Tensor run(const std::string& name, torch::Tensor x);

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("run", run); }
