// Bytes in, bytes out. It includes no torch header, so it compiles in seconds.
#include <parity/executor.h>
#include <pybind11/pybind11.h>

PYBIND11_MODULE(parity_extension, module) {
  module.def("serve", [](const pybind11::bytes& request) {
    const std::string_view view = request;
    std::string response;
    {
      const pybind11::gil_scoped_release unlocked;
      response = parity::serve(view);
    }
    return pybind11::bytes(response);
  });
}
