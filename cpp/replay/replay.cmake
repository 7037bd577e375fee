# What the CMakeLists.txt of a recording calls.
set(PARITY_DEVICE cpu CACHE STRING "The device on which recorded cases run, such as cuda")
enable_testing()

# A project may hold several recordings, so the names of their targets must differ.
string(SHA256 parity_prefix "${CMAKE_CURRENT_SOURCE_DIR}")
string(SUBSTRING "${parity_prefix}" 0 6 parity_prefix)
set(parity_prefix "parity_${parity_prefix}")

if(PARITY_NEEDS_TORCH AND NOT TARGET torch)
  find_package(Torch REQUIRED)
endif()

# `kind` is libtorch or plain.
function(parity_runtime kind)
  set(name ${parity_prefix}_${kind})
  add_library(${name} OBJECT runtime/${kind}.cpp)
  target_include_directories(${name} SYSTEM PUBLIC runtime/include)
  target_compile_features(${name} PUBLIC cxx_std_20)
  target_compile_options(${name} PRIVATE -w PUBLIC -ffunction-sections -fdata-sections)
  target_link_options(${name} PUBLIC LINKER:--gc-sections LINKER:--wrap=main)
  target_link_libraries(${name} PUBLIC ${CMAKE_DL_LIBS})
  if(kind STREQUAL libtorch)
    target_link_libraries(${name} PUBLIC torch)
  else()
    target_compile_definitions(${name} PUBLIC PARITY_NO_TORCH)
  endif()
endfunction()

# The program of one suite. The further arguments are its sources.
function(parity_suite suite kind)
  if(NOT TARGET ${parity_prefix}_${kind})
    parity_runtime(${kind})
  endif()
  add_executable(${parity_prefix}_${suite} ${ARGN})
  target_link_libraries(${parity_prefix}_${suite} PRIVATE ${parity_prefix}_${kind})
  set_source_files_properties(suites/${suite}/cases.cpp PROPERTIES COMPILE_OPTIONS -w)
endfunction()

# The user's own target. A recording that is built alone brings in the project which has it.
function(parity_link_target suite target project_folder)
  get_property(is_added GLOBAL PROPERTY "parity_added_${project_folder}")
  if(NOT is_added AND CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
    set_property(GLOBAL PROPERTY "parity_added_${project_folder}" TRUE)
    add_subdirectory("${project_folder}" ${suite}_project EXCLUDE_FROM_ALL)
  endif()
  target_link_libraries(${parity_prefix}_${suite} PRIVATE "${target}")
  # As in a check, its own definitions and folders count too.
  foreach(property COMPILE_DEFINITIONS INCLUDE_DIRECTORIES)
    set_property(TARGET ${parity_prefix}_${suite} APPEND
                 PROPERTY ${property} "$<TARGET_PROPERTY:${target},${property}>")
  endforeach()
endfunction()

function(parity_case suite name file folder)
  get_filename_component(folder "${folder}" ABSOLUTE)
  add_test(NAME "${name}" WORKING_DIRECTORY "${folder}"
           COMMAND ${parity_prefix}_${suite} "${CMAKE_CURRENT_SOURCE_DIR}/${file}" ${PARITY_DEVICE})
  # Memory from malloc's cache would not be poisoned.
  set_tests_properties("${name}" PROPERTIES SKIP_RETURN_CODE 77 LABELS parity
                       ENVIRONMENT GLIBC_TUNABLES=glibc.malloc.tcache_count=0)
endfunction()
