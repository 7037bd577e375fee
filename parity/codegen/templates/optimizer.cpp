// ${title}
PARITY_ENTRY(${symbol}) {
  using Options = torch::optim::${name}Options;
  using State = torch::optim::${name}ParamState;
  const auto options_from = [](parity::Call& call) {
    ${construction}
    return options;
  };
  const auto options_to = [](const Options& options) {
    auto fields = parity::Value::map();
    ${options}
    return fields;
  };
  const auto state_to = [](const State& state) {
    auto fields = parity::Value::map();
    ${state}
    return fields;
  };
  return parity::run_optimizer<torch::optim::${name}, Options, State>(call, {options_from, options_to, state_to});
}
