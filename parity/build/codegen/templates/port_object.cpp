// ${title}
PARITY_ENTRY(${symbol}) {
  const auto make = [] { return ${made}; };
  if (call.constructing()) return parity::adopt(call, make);
  auto& object = parity::adopted(call, make);
  ${methods}
  throw parity::Fault{"no such method was compiled"};
}
