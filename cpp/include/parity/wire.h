// Values as MessagePack. parity/core/values/wire.py is the other end.
#pragma once

#include <parity/value.h>

namespace parity {

// Bytes in the result point into `message`, which must outlive it.
Value decode(std::string_view message);

// Appends `value` to `message`, with the contents that its tensors have now.
// Given a `spool` folder, large tensors go into files there.
void encode(const Value& value, std::string& message, std::string_view spool = {});

}  // namespace parity
