# find_package(ddpstream), with the layers as its components: core, table, tensor, ddp and train.

if(CMAKE_VERSION VERSION_LESS 4.4)
  message(FATAL_ERROR "ddpstream needs CMake 4.4 or later")
endif()
cmake_policy(VERSION 4.4)

if(NOT TARGET ddpstream::core)
  cmake_path(SET ddpstream_INCLUDE_DIR NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../../../include)
  include(${CMAKE_CURRENT_LIST_DIR}/layers.cmake NO_POLICY_SCOPE)
endif()

foreach(ddpstream_layer ${ddpstream_FIND_COMPONENTS})
  if(TARGET ddpstream::${ddpstream_layer})
    set(ddpstream_${ddpstream_layer}_FOUND TRUE)
  elseif(ddpstream_FIND_REQUIRED_${ddpstream_layer})
    set(ddpstream_FOUND FALSE)
    set(ddpstream_NOT_FOUND_MESSAGE "The layer ${ddpstream_layer} is not enabled. table needs Arrow, \
and tensor, ddp and train need LibTorch: add them to CMAKE_PREFIX_PATH, or set DDPSTREAM_WHEELS.")
  endif()
endforeach()
