// Values as MessagePack. parity/run/wire.py is the other end.
#pragma once

#include <parity/value.h>

namespace parity {

// Bytes in the result point into `message`, which must outlive it.
Value decode(std::string_view message);

// Appends `value` to `message`, with the contents that its tensors have now.
void encode(const Value& value, std::string& message);

}  // namespace parity
