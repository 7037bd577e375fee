// ${title}
PARITY_ENTRY(${symbol}) {
  struct Driver final : parity::${base} {
    ${members}
    parity::Value run(parity::Call& call) override {
      result = parity::Value();
      ${calls}
      parity::unknown_method();
    }
  };
  ${ending}
}
