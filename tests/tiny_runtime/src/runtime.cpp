extern "C" int (*const parity_entry_functions[])();

extern "C" int parity_serve() {
  int sum = 0;
  for (auto* entry = parity_entry_functions; *entry; ++entry) sum += (*entry)();
  return sum;
}
