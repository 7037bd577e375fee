extern "C" int (*const parity_entry_functions[])();

extern "C" int PyInit_sum_of_entries() {
  int sum = 0;
  for (auto* entry = parity_entry_functions; *entry; ++entry) sum += (*entry)();
  return sum;
}
