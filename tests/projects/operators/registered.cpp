// Only registers an operator, so nothing refers to it. It is built once for each kind of library.
#include <torch/library.h>

#define LIBRARY(name, variable) TORCH_LIBRARY(name, variable)

LIBRARY(KIND, library) {
  library.def("successor", [](int64_t n) { return n + 1; });
}
