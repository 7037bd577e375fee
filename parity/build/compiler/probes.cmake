# Written by torch-parity. Each probe is an empty library that links one of this project's targets, so
# that CMake's file API tells what a user of that target needs. No ordinary build makes them.
cmake_policy(PUSH)
cmake_policy(VERSION 3.19...3.31)
function(parity_probe probe target)
  if(TARGET ${probe} OR NOT TARGET "${target}")
    return()
  endif()
  get_target_property(type "${target}" TYPE)
  if(NOT type MATCHES "^(STATIC|SHARED|OBJECT|INTERFACE|UNKNOWN)_LIBRARY$")
    return()
  endif()
  get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
  set(source probe.c)
  if(CXX IN_LIST languages)
    set(source probe.cpp)
  endif()
  add_library(${probe} MODULE EXCLUDE_FROM_ALL "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/${source}")
  set_target_properties(${probe} PROPERTIES
    DEFINE_SYMBOL "" LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_FUNCTION_LIST_DIR}")
  target_link_libraries(${probe} PRIVATE "${target}")
  file(GENERATE OUTPUT "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/${probe}-$<CONFIG>.objects"
       CONTENT "$<JOIN:$<TARGET_OBJECTS:${probe}>,\n>")
endfunction()
cmake_policy(POP)

cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL
               include "${CMAKE_BINARY_DIR}/.cmake/torch-parity/targets.cmake")
