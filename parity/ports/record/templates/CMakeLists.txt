# Recorded by torch-parity, which rewrites this folder. To replay its cases, with no Python:
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=/path/to/libtorch
#   cmake --build build
#   ctest --test-dir build --output-on-failure
cmake_minimum_required(VERSION 3.22)
# The project that a recording brings in may have added this folder too.
get_property(is_added GLOBAL PROPERTY "parity_added_$${CMAKE_CURRENT_SOURCE_DIR}")
if(is_added)
  return()
endif()
set_property(GLOBAL PROPERTY "parity_added_$${CMAKE_CURRENT_SOURCE_DIR}" TRUE)

project(parity_recording LANGUAGES ${languages})
set(PARITY_NEEDS_TORCH ${needs_torch})
include(runtime/replay/replay.cmake)
${suites}
