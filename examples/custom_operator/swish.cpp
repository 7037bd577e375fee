// x * sigmoid(beta * x) as a custom operator, with a fused kernel for each direction.
#include <torch/library.h>
#include <torch/torch.h>

namespace {

using torch::Tensor;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

template <class T>
T sigmoid(T x) {
  return 1 / (1 + std::exp(-x));
}

Tensor swish_forward(const Tensor& input, double beta) {
  const Tensor x = input.contiguous();
  Tensor y = torch::empty_like(x);
  AT_DISPATCH_FLOATING_TYPES(x.scalar_type(), "swish", [&] {
    const scalar_t* in = x.data_ptr<scalar_t>();
    scalar_t* out = y.data_ptr<scalar_t>();
    for (int64_t i = 0; i < x.numel(); ++i) out[i] = in[i] * sigmoid<scalar_t>(beta * in[i]);
  });
  return y;
}

Tensor swish_backward(const Tensor& gradient, const Tensor& input, double beta) {
  const Tensor x = input.contiguous(), incoming = gradient.contiguous();
  Tensor result = torch::empty_like(x);
  AT_DISPATCH_FLOATING_TYPES(x.scalar_type(), "swish_backward", [&] {
    for (int64_t i = 0; i < x.numel(); ++i) {
      const scalar_t scaled = beta * x.data_ptr<scalar_t>()[i], gate = sigmoid(scaled);
      const scalar_t slope = gate * (1 + scaled * (1 - gate));
      result.data_ptr<scalar_t>()[i] = incoming.data_ptr<scalar_t>()[i] * slope;
    }
  });
  return result;
}

struct Swish : torch::autograd::Function<Swish> {
  static Tensor forward(AutogradContext* context, const Tensor& x, double beta) {
    context->save_for_backward({x});
    context->saved_data["beta"] = beta;
    return swish_forward(x, beta);
  }
  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const double beta = context->saved_data["beta"].toDouble();
    return {swish_backward(gradients[0], context->get_saved_variables()[0], beta), Tensor()};
  }
};

}  // namespace

TORCH_LIBRARY(mine, library) {
  library.def("swish(Tensor x, float beta=1.0) -> Tensor");
  library.impl("swish", torch::kCPU, swish_forward);
  library.impl("swish", c10::DispatchKey::AutogradCPU,
               [](const Tensor& x, double beta) { return Swish::apply(x, beta); });
}
