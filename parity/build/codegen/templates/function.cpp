// ${title}
PARITY_ENTRY(${symbol}) {
  ${statements}
  return parity::to_value(${result});
}
