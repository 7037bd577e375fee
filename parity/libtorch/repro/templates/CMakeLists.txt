cmake_minimum_required(VERSION 3.18)
project(repro LANGUAGES CXX)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Debug)
endif()

# Give -DCMAKE_PREFIX_PATH=<libtorch> to use another torch than the one that this was written on.
# Not find_package(Torch), which wants a CUDA toolkit whenever libtorch is a CUDA build.
find_library(TORCH_CPU torch_cpu PATH_SUFFIXES lib ../../lib HINTS [==[${torch_root}]==] REQUIRED)
get_filename_component(TORCH_LIB "$${TORCH_CPU}" DIRECTORY)

add_executable(repro main.cpp)
target_compile_features(repro PRIVATE cxx_std_20)
target_compile_definitions(repro PRIVATE REPRO_FOLDER="$${CMAKE_CURRENT_SOURCE_DIR}")
target_include_directories(repro SYSTEM PRIVATE
  "$${TORCH_LIB}/../include" "$${TORCH_LIB}/../include/torch/csrc/api/include")
target_link_libraries(repro PRIVATE "$${TORCH_CPU}" "$${TORCH_LIB}/libc10.so")
