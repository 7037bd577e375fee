explicit Driver(parity::Call& call) {
  using Scheduler = ${type};
  for (const double lr : call.get<std::vector<double>>("lrs")) add_param_group(lr);
  scheduler.reset(new Scheduler(
      ${arguments}
  ));
}
