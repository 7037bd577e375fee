// ${title}
PARITY_ENTRY(${symbol}) {
  struct Sample : torch::nn::Module {
    torch::Tensor gain = register_parameter("gain", torch::ones(3));
    torch::Tensor seen = register_buffer("seen", torch::zeros(3));
    torch::Tensor forward(const torch::Tensor& x) {
      if (is_training()) seen.add_(x.detach().${reduce}(0));
      return (x * gain + seen).softmax(${dim});
    }
  };
  if (call.constructing()) return parity::keep(call, new Sample());
  return parity::to_value(parity::kept<Sample>(call).forward(call.tensor("x")));
}
