# The programs of the GPU bundle. build_bundle.py configures this project with DDPSTREAM_WHEELS.
cmake_minimum_required(VERSION 4.4)
project(ddpstream_gpu_check LANGUAGES CXX)

set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(DDPSTREAM_WITH_ARROW ON CACHE STRING "")
set(DDPSTREAM_WITH_TORCH ON CACHE STRING "")
add_subdirectory(../.. ddpstream)

# The directory with doctest and CLI11 may also have another LibTorch, so it is searched last.
find_path(THIRD_PARTY_HEADERS doctest/doctest.h REQUIRED)
add_compile_options(-idirafter${THIRD_PARTY_HEADERS})
# With RUNPATH in place of RPATH, the host's LD_LIBRARY_PATH overrides this machine's directories.
add_link_options(-s LINKER:--enable-new-dtags)
link_libraries(ddpstream::compiled)

add_executable(ddpstream-windows ../../examples/programs/windows.cpp)
add_executable(ddpstream-train ../../examples/programs/train.cpp)
target_compile_options(ddpstream-train PRIVATE -O1)
add_executable(time-transfers time_transfers.cpp)

file(GLOB train_tests CONFIGURE_DEPENDS ../train/*_test.cpp)
add_executable(train-tests ../train/main.cpp ${train_tests})
set_target_properties(train-tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_include_directories(train-tests PRIVATE ..)
target_compile_options(train-tests PRIVATE -O0)
target_compile_definitions(train-tests PRIVATE DDPSTREAM_STORED="tests/programs/stored")
