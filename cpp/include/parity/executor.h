// The C++ side of a trial. parity/sides/python.py does the same steps in Python.
#pragma once

#include <string>
#include <string_view>

namespace parity {

// Runs the step in `request`, and returns what it observed.
std::string serve(std::string_view request);

}  // namespace parity
