cmake_minimum_required(VERSION 4.4)
project(ddpstream VERSION 0.3.0 LANGUAGES CXX
        DESCRIPTION "Every sample exactly once, on any number of GPUs")

option(DDPSTREAM_DEVELOP "Build the examples, tests and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(DDPSTREAM_INSTALL "Add the install rules and CPack's" ${PROJECT_IS_TOP_LEVEL})

set(ddpstream_INCLUDE_DIR ${PROJECT_SOURCE_DIR}/include)
include(cmake/layers.cmake)

if(DDPSTREAM_INSTALL)
  include(cmake/install.cmake)
endif()

if(DDPSTREAM_DEVELOP)
  include(cmake/develop.cmake)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(tests)
  add_subdirectory(benchmarks EXCLUDE_FROM_ALL) # ./dev bench builds them.
  include(cmake/tidy.cmake)
endif()
