// ${title}
#include <torch/torch.h>

${includes}

namespace F = torch::nn::functional;

void show(const std::string& name, const torch::Tensor& value) {
  if (!value.defined()) return (void)std::printf("%s: None\n", name.c_str());
  const auto real = value.is_complex() ? torch::view_as_real(value.resolve_conj()) : value.to_dense();
  const auto flat = real.detach().flatten().to(torch::kFloat64);
  std::printf("%s: %s%s", name.c_str(), c10::getDtypeNames(value.scalar_type()).first.data(), c10::str(value.sizes()).c_str());
  for (int64_t index = 0; index < flat.numel(); ++index) std::printf(" %.9g", flat[index].item<double>());
  std::printf("\n");
}

void show(const std::string& name, double value) { std::printf("%s: %.9g\n", name.c_str(), value); }
${show_sequence}

int main() {
  std::setbuf(stdout, nullptr);
  ${body}
}
