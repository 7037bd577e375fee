// ${title}
PARITY_ENTRY(${symbol}) {
  ${statements}
  return PARITY_FUNCTION(${function});
}
