// ${title}
PARITY_ENTRY(${symbol}) {
  using Scheduler = torch::optim::${name};
  return parity::run_scheduler(call, [&](torch::optim::Optimizer& optimizer) {
    return new Scheduler(
        ${arguments}
    );
  });
}
