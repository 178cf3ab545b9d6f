# How the project's own programs are built. None of it reaches a project that uses ddpstream.

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

set(DDPSTREAM_WARNINGS -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Werror)
add_compile_options(${DDPSTREAM_WARNINGS})
set_target_properties(ddpstream::core PROPERTIES SYSTEM FALSE)

function(ddpstream_add_core_program name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE ddpstream::core)
endfunction()

if(NOT TARGET ddpstream::train OR NOT TARGET ddpstream::table)
  message(STATUS "ddpstream: without both Arrow and LibTorch, only the core's programs are built")
  return()
endif()

target_compile_options(ddpstream_compiled PRIVATE ${DDPSTREAM_WARNINGS})
set_target_properties(ddpstream_compiled PROPERTIES CXX_SCAN_FOR_MODULES OFF EXPORT_COMPILE_COMMANDS ON)

# LibTorch's headers take much of the time of a build, so programs share a precompiled copy.
file(CONFIGURE OUTPUT empty.cpp CONTENT "")
add_library(ddpstream_pch OBJECT ${PROJECT_BINARY_DIR}/empty.cpp)
target_link_libraries(ddpstream_pch PUBLIC ddpstream::compiled)
target_compile_options(ddpstream_pch PUBLIC -O0 $<$<CXX_COMPILER_ID:GNU>:-fpch-preprocess>) # For ccache
target_precompile_headers(ddpstream_pch PRIVATE <torch/torch.h> <ddpstream/ddpstream.hpp>)

# Optimising takes minutes, so only programs that are marked FAST follow the build type.
function(ddpstream_add_program name)
  cmake_parse_arguments(PARSE_ARGV 1 program FAST "" "")
  add_executable(${name} ${program_UNPARSED_ARGUMENTS})
  if(program_FAST AND CMAKE_BUILD_TYPE MATCHES "Rel")
    target_link_libraries(${name} PRIVATE ddpstream::compiled)
  else()
    target_link_libraries(${name} PRIVATE ddpstream_pch)
    target_precompile_headers(${name} REUSE_FROM ddpstream_pch)
  endif()
endfunction()
