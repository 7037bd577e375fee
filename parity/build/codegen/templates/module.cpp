// ${title}
PARITY_ENTRY(${symbol}) {
  if (call.constructing()) {
    ${construction}
    return parity::keep(call, ${constructed});
  }
  auto& module = parity::kept<${impl}>(call);
  ${statements}
  return parity::to_value(${result});
}
