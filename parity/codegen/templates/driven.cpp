// ${title}
PARITY_ENTRY(${symbol}) { return parity::${driver}<${type}>(call); }
