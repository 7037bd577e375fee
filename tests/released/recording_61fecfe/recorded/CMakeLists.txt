# Recorded by torch-parity, which rewrites this folder. To replay its cases, with no Python:
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=/path/to/libtorch
#   cmake --build build
#   ctest --test-dir build --output-on-failure
cmake_minimum_required(VERSION 3.22)
# The project that a recording brings in may have added this folder too.
get_property(is_added GLOBAL PROPERTY "parity_added_${CMAKE_CURRENT_SOURCE_DIR}")
if(is_added)
  return()
endif()
set_property(GLOBAL PROPERTY "parity_added_${CMAKE_CURRENT_SOURCE_DIR}" TRUE)

project(parity_recording LANGUAGES CXX C)
set(PARITY_NEEDS_TORCH FALSE)
include(runtime/replay/replay.cmake)

parity_suite(suite_1 plain suites/suite_1/cases.cpp suites/suite_1/table.cpp suites/suite_1/source_1.c)
set_source_files_properties(suites/suite_1/source_1.c PROPERTIES COMPILE_FLAGS "-DFACTOR=3")
set_source_files_properties(suites/suite_1/cases.cpp suites/suite_1/table.cpp PROPERTIES COMPILE_FLAGS "-DFACTOR=3")
target_include_directories(${parity_prefix}_suite_1 PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}/../include")
target_link_options(${parity_prefix}_suite_1 PRIVATE "SHELL:-DFACTOR=3")
parity_case(suite_1 "c_cases.py::whole" cases/whole.40aed9.safetensors "${CMAKE_CURRENT_SOURCE_DIR}/..")

parity_suite(suite_2 plain suites/suite_2/cases.cpp suites/suite_2/table.cpp)
parity_case(suite_2 "doomed" cases/doomed.d1c452.safetensors "${CMAKE_CURRENT_SOURCE_DIR}/..")
parity_case(suite_2 "root" cases/root.28ab0b.safetensors "${CMAKE_CURRENT_SOURCE_DIR}/..")
parity_case(suite_2 "scale" cases/scale.b9641a.safetensors "${CMAKE_CURRENT_SOURCE_DIR}/..")
parity_case(suite_2 "kernel_cases.py::whole" cases/whole.4dc8ba.safetensors "${CMAKE_CURRENT_SOURCE_DIR}/..")
