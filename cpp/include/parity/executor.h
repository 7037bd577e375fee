// The C++ side of a trial. parity/run/reference.py does the same steps in Python.
#pragma once

#include <string>
#include <string_view>

namespace parity {

// Runs the steps of one request and returns one observation for each, back to back.
std::string serve(std::string_view request);

}  // namespace parity
