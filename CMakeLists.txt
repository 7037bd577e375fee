# Builds the runtime in cpp/ and its tests. Suites do not need this: they build it for themselves.
cmake_minimum_required(VERSION 3.22)
project(torch_parity_runtime LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)

# Not find_package(Torch), which wants a CUDA toolkit whenever the wheel is a CUDA one.
find_package(Python3 REQUIRED COMPONENTS Interpreter)
execute_process(
  COMMAND "${Python3_EXECUTABLE}" -c
          "import torch; print(torch.__path__[0], int(torch.compiled_with_cxx11_abi()), sep=';')"
  OUTPUT_VARIABLE torch_facts OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
list(GET torch_facts 0 torch_root)
list(GET torch_facts 1 torch_abi)

file(GLOB runtime_sources CONFIGURE_DEPENDS cpp/core/*.cpp cpp/src/*.cpp)
add_library(parity_runtime STATIC ${runtime_sources})
set_target_properties(parity_runtime PROPERTIES UNITY_BUILD ON)
target_include_directories(parity_runtime PUBLIC cpp/include)
target_include_directories(parity_runtime SYSTEM PUBLIC "${torch_root}/include")
target_compile_definitions(parity_runtime PUBLIC _GLIBCXX_USE_CXX11_ABI=${torch_abi})
target_compile_options(parity_runtime PUBLIC -Wall -Wextra)
target_link_directories(parity_runtime PUBLIC "${torch_root}/lib")
target_link_libraries(parity_runtime PUBLIC torch_cpu c10)

enable_testing()
add_executable(runtime_test cpp/tests/runtime_test.cpp)
target_link_libraries(runtime_test PRIVATE parity_runtime)
foreach(name integers containers variants decoding snapshots options launches narrow)
  add_test(NAME ${name} COMMAND runtime_test ${name})
endforeach()
