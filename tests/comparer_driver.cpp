// Puts the `answer` that test_comparers.py has left in each case file through the replay's comparer.
#include <iostream>

#include "replay/comparer.h"

using namespace parity;
using namespace parity::replay;

extern "C" {
extern const char* const parity_entry_symbols[] = {nullptr};
extern Value (*const parity_entry_functions[])(Call&) = {nullptr};
}

Value answer_in(CaseFile& file, const Value& stored) {
  Value result = Value::list();
  if (stored.is(Value::Kind::List)) {
    for (const Value& item : stored.items) result.append(answer_in(file, item));
  } else if (stored.is(Value::Kind::Map) && stored.has("map")) {
    result = answer_in(file, stored.at("map"));
    result.kind = Value::Kind::Map;
    result.is_struct = stored.has("is_struct");
  } else if (stored.is(Value::Kind::Map) && stored.has("tensor")) {
    const auto sizes = from_value<std::vector<int64_t>>(stored.at("sizes"));
    const auto dtype = static_cast<Dtype>(stored.at("dtype").integer);
    result = Value::of_tensor(tensor_of({dtype, sizes, file.bytes_of(stored.at("tensor"))}));
    result.is_block = stored.has("is_block");
  } else {
    result = file.plain(stored);
  }
  return result;
}

int main(int count, char** paths) {
  for (int at = 1; at < count; ++at) {
    try {
      CaseFile file(paths[at]);
      Comparer comparer(file);
      comparer.check_step(file.description().at("step"), answer_in(file, file.description().at("answer")));
      std::cout << (comparer.differences.empty() ? "agrees" : "differs: " + comparer.differences[0]) << "\n";
    } catch (const Fault& fault) {
      std::cout << "refused: " << fault.message << "\n";
    }
  }
}
