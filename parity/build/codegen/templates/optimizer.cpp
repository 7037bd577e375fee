using Options = ${type}Options;
static Options options_from(parity::Call& call) {
  ${construction}
  return options;
}
static torch::optim::OptimizerParamGroup group_from(parity::Call& call, const parity::Value& given) {
  auto tensors = parity::from_value<std::vector<torch::Tensor>>(given.at("params"));
  if (!given.has("options")) return {tensors};
  parity::Call inner(call.subject, "", given.at("options"));
  return {tensors, std::make_unique<Options>(options_from(inner))};
}
explicit Driver(parity::Call& call) {
  std::vector<torch::optim::OptimizerParamGroup> groups;
  for (const auto& given : call.value("params").items) own(groups.emplace_back(group_from(call, given)));
  optimizer.reset(new ${type}(groups, options_from(call)));
}
parity::Value fields_of(const torch::optim::OptimizerOptions& given) override {
  const auto& options = static_cast<const Options&>(given);
  auto fields = parity::Value::map();
  ${options}
  return fields;
}
parity::Value fields_of(const torch::optim::OptimizerParamState& given) override {
  const auto& state = static_cast<const ${type}ParamState&>(given);
  auto fields = parity::Value::map();
  ${state}
  return fields;
}
