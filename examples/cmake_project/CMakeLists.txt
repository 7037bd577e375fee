cmake_minimum_required(VERSION 3.22)
project(acme LANGUAGES CXX)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
find_package(Torch REQUIRED)

set(ACME_EPSILON 1e-6 CACHE STRING "What the norm adds to the variance")
configure_file(include/acme/config.h.in generated/acme/config.h)

add_library(acme_math STATIC src/math.cpp)
target_include_directories(acme_math PUBLIC include ${CMAKE_CURRENT_BINARY_DIR}/generated)

add_library(acme STATIC src/norm.cpp)
target_compile_definitions(acme PUBLIC ACME_COUNTS_CALLS)
target_link_libraries(acme PUBLIC acme_math torch)

# Where `pytest --parity-record recorded` writes its tests.
if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/recorded)
  enable_testing()
  add_subdirectory(recorded)
endif()
