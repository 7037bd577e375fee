// ${title}
PARITY_ENTRY(${symbol}) {
  return parity::call_operator(call, "${name}", "${overload}");
}
