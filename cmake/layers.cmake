# Defines ddpstream::core, each further layer whose library is at hand, and ddpstream::ddpstream for
# all of them. ddpstream::compiled is the same, with the bodies that are no templates in a library.
#
# A checkout and an installed package both run it, with ddpstream_INCLUDE_DIR set, so what is
# enabled depends on the user's machine and not on the packager's.

if((CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16) OR
   (CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 22))
  message(FATAL_ERROR "ddpstream needs GCC 16 or Clang 22, or later, but ${CMAKE_CXX_COMPILER} is \
version ${CMAKE_CXX_COMPILER_VERSION}. Set CXX to a newer compiler, and use a new build directory.")
endif()

set(DDPSTREAM_WITH_ARROW AUTO CACHE STRING "Enable the table layer: ON, OFF or AUTO")
set(DDPSTREAM_WITH_TORCH AUTO CACHE STRING "Enable the tensor, ddp and train layers: ON, OFF or AUTO")
set(DDPSTREAM_WHEELS "" CACHE STRING "A Python whose torch and pyarrow wheels are to be used")

# Sets `out` to the targets of a library, or to nothing if it is not to be used or is not there.
function(ddpstream_find out choice wheel package oldest)
  set(${out} "" PARENT_SCOPE)
  if(NOT choice)
    return()
  elseif(DDPSTREAM_WHEELS)
    execute_process(COMMAND ${DDPSTREAM_WHEELS} ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/wheels.py ${wheel}
                    RESULT_VARIABLE failed OUTPUT_VARIABLE lines ERROR_VARIABLE why)
    if(NOT failed)
      string(REGEX MATCHALL "[^\n]+" libraries "${lines}")
      set(options ${libraries})
      list(FILTER options INCLUDE REGEX "^-[Di]")
      list(FILTER libraries EXCLUDE REGEX "^-[Di]")
      add_library(ddpstream::${wheel}_wheel INTERFACE IMPORTED GLOBAL)
      target_compile_options(ddpstream::${wheel}_wheel INTERFACE ${options})
      target_link_libraries(ddpstream::${wheel}_wheel INTERFACE ${libraries})
      set(${out} ddpstream::${wheel}_wheel PARENT_SCOPE)
    elseif(NOT choice STREQUAL "AUTO")
      message(FATAL_ERROR "ddpstream: ${DDPSTREAM_WHEELS} has no usable ${wheel}: ${why}")
    else()
      string(STRIP "${why}" why)
      message(STATUS "ddpstream: ${wheel} is left out: ${why}")
    endif()
    return()
  elseif(choice STREQUAL "AUTO")
    find_package(${package} QUIET)
  else()
    find_package(${package} REQUIRED)
  endif()
  # find_package would take the version to mean that major version only.
  if(${package}_FOUND AND ${package}_VERSION VERSION_LESS oldest)
    set(why "${package} ${${package}_VERSION} in ${${package}_DIR} is too old; add ${oldest} or \
later to CMAKE_PREFIX_PATH, or set DDPSTREAM_WHEELS")
    if(NOT choice STREQUAL "AUTO")
      message(FATAL_ERROR "ddpstream: ${why}")
    endif()
    message(STATUS "ddpstream: ${package} is left out: ${why}")
  elseif(${package}_FOUND)
    set(${out} ${ARGN} PARENT_SCOPE)
  endif()
endfunction()

function(ddpstream_add_layer name)
  add_library(ddpstream::${name} INTERFACE IMPORTED GLOBAL)
  target_link_libraries(ddpstream::${name} INTERFACE ${ARGN})
  target_link_libraries(ddpstream::ddpstream INTERFACE ddpstream::${name})
  if(NOT name STREQUAL "core")
    string(TOUPPER ${name} macro)
    target_compile_definitions(ddpstream::${name} INTERFACE DDPSTREAM_${macro})
  endif()
endfunction()

add_library(ddpstream::ddpstream INTERFACE IMPORTED GLOBAL)
set(ddpstream_bodies "")

find_package(Threads REQUIRED)
ddpstream_add_layer(core Threads::Threads)
target_compile_features(ddpstream::core INTERFACE cxx_std_23)
target_include_directories(ddpstream::core INTERFACE ${ddpstream_INCLUDE_DIR})

ddpstream_find(ddpstream_arrow ${DDPSTREAM_WITH_ARROW} pyarrow Parquet 24
               Parquet::parquet_shared Arrow::arrow_shared)
if(ddpstream_arrow)
  ddpstream_add_layer(table ddpstream::core ${ddpstream_arrow})
  list(APPEND ddpstream_bodies table.cpp)
  if(TARGET Arrow::arrow_shared)
    find_package(ArrowS3 QUIET GLOBAL) # Newer releases have S3 in a library of its own.
    target_link_libraries(ddpstream::table INTERFACE $<TARGET_NAME_IF_EXISTS:ArrowS3::arrow_s3_shared>)
  endif()
endif()

ddpstream_find(ddpstream_torch ${DDPSTREAM_WITH_TORCH} torch Torch 0 torch)
if(ddpstream_torch)
  ddpstream_add_layer(tensor ddpstream::core ${ddpstream_torch})
  ddpstream_add_layer(ddp ddpstream::tensor)
  ddpstream_add_layer(train ddpstream::ddp)
  list(APPEND ddpstream_bodies torch.cpp)
  target_compile_definitions(ddpstream::ddp INTERFACE USE_DISTRIBUTED USE_C10D_GLOO)
  # After all other paths, so that Gloo's real headers win where they are installed.
  target_compile_options(ddpstream::ddp INTERFACE
                         "-idirafter${ddpstream_INCLUDE_DIR}/ddpstream/ddp/compat")
  if(TARGET torch_cuda)
    target_compile_definitions(ddpstream::ddp INTERFACE USE_C10D_NCCL)
  endif()
endif()

if(ddpstream_bodies)
  list(TRANSFORM ddpstream_bodies PREPEND ${ddpstream_INCLUDE_DIR}/ddpstream/compiled/)
  add_library(ddpstream_compiled STATIC EXCLUDE_FROM_ALL ${ddpstream_bodies})
  set_target_properties(ddpstream_compiled PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_definitions(ddpstream_compiled PUBLIC DDPSTREAM_COMPILED)
  target_link_libraries(ddpstream_compiled PUBLIC ddpstream::ddpstream)
  add_library(ddpstream::compiled ALIAS ddpstream_compiled)
else()
  add_library(ddpstream::compiled ALIAS ddpstream::ddpstream)
endif()
