# The `tidy` target. Parsing LibTorch takes clang-tidy a minute, so the sources are gathered into two
# files, one with LibTorch and one without. Each source gets a namespace of its own.

find_program(CLANG_TIDY clang-tidy)
if(NOT CLANG_TIDY OR NOT COMMAND ddpstream_add_program)
  return()
endif()
find_package(CLI11 REQUIRED)
add_custom_target(tidy)

function(ddpstream_tidy name)
  cmake_parse_arguments(PARSE_ARGV 1 tidy "" "" "GLOBAL;SOURCES;LINK")
  file(GLOB globals ${tidy_GLOBAL})
  file(GLOB sources CONFIGURE_DEPENDS ${tidy_SOURCES})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${sources})
  set(head "")
  set(body "")
  foreach(source ${globals})
    string(APPEND head "#include \"${source}\"\n")
  endforeach()
  foreach(source ${sources})
    # What a source includes must be seen first, outside its namespace.
    file(STRINGS ${source} includes REGEX "^#include")
    list(JOIN includes "\n" includes)
    string(APPEND head "${includes}\n")
    cmake_path(RELATIVE_PATH source OUTPUT_VARIABLE space)
    string(MAKE_C_IDENTIFIER ${space} space)
    string(APPEND body "namespace ${space} {\n#include \"${source}\"\n}\n")
  endforeach()
  set(file ${PROJECT_BINARY_DIR}/${name}.cpp)
  file(CONFIGURE OUTPUT ${file} CONTENT "// NOLINTBEGIN\n${head}${body}// NOLINTEND\n" @ONLY)

  # It is never built, and only gives the file its entry in compile_commands.json.
  add_library(${name}-flags OBJECT EXCLUDE_FROM_ALL ${file})
  target_link_libraries(${name}-flags PRIVATE ${tidy_LINK})
  target_compile_definitions(${name}-flags PRIVATE DDPSTREAM_STORED="")
  target_include_directories(${name}-flags PRIVATE tests benchmarks examples/programs)
  add_custom_target(${name} VERBATIM COMMAND
    ${CLANG_TIDY} --quiet -p ${PROJECT_BINARY_DIR} --config-file=${PROJECT_SOURCE_DIR}/.clang-tidy
    --extra-arg=-Wno-unused-command-line-argument --extra-arg=-Wno-c2y-extensions
    --extra-arg=-Wno-deprecated-declarations ${file}) # RapidCheck uses std::aligned_storage.
  add_dependencies(tidy ${name})
endfunction()

find_package(Python COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
  return()
endif()
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --include_dir OUTPUT_VARIABLE nanobind
                OUTPUT_STRIP_TRAILING_WHITESPACE)

ddpstream_tidy(tidy-plain
  GLOBAL python/src/*.cpp
  SOURCES tests/core/*.cpp tests/parsers/*.cpp tests/table/*.cpp examples/*.cpp
          tests/guest/*.cpp benchmarks/core/*.cpp benchmarks/compile_time/[sw]*.cpp
  LINK ddpstream::table Python::Module)
target_include_directories(tidy-plain-flags SYSTEM PRIVATE ${nanobind})
ddpstream_tidy(tidy-torch
  GLOBAL tests/tensor/*.cpp # It specialises a template, which cannot be done in another namespace.
  SOURCES tests/train/*.cpp tests/programs/*.cpp tests/gpu/*.cpp examples/*/*.cpp benchmarks/*.cpp
          benchmarks/compile_time/churn_libtorch.cpp
  LINK ddpstream::ddpstream CLI11::CLI11)
