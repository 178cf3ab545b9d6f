# The extension module. scikit-build-core runs this for `pip install`; see ../pyproject.toml.
cmake_minimum_required(VERSION 4.4)
project(ddpstream_python LANGUAGES CXX)

option(DDPSTREAM_PRIVATE_ARROW "Carry a copy of pyarrow's Arrow, and do not link it in place" ON)

set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)

# It uses the Arrow of pyarrow, and no LibTorch.
set(DDPSTREAM_WHEELS ${Python_EXECUTABLE} CACHE STRING "")
set(DDPSTREAM_WITH_ARROW ON CACHE STRING "")
set(DDPSTREAM_WITH_TORCH OFF CACHE STRING "")
add_subdirectory(.. ddpstream)

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
nanobind_add_module(_native NOMINSIZE STABLE_ABI ${sources})
target_link_libraries(_native PRIVATE ddpstream::table)
# The files and the table layer instantiate many of the same templates, so one translation unit
# takes about half the processor time.
set_target_properties(_native PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
# The larger heap spares GCC most of its garbage collections.
target_compile_options(_native PRIVATE $<$<CXX_COMPILER_ID:GNU>:--param=ggc-min-heapsize=2000000>)
# The process may have loaded a libstdc++ that is older than the compiler's, so the module has a
# private copy.
target_link_options(_native PRIVATE -static-libstdc++ LINKER:--exclude-libs,ALL)
nanobind_add_stub(stub MODULE _native OUTPUT _native.pyi PYTHON_PATH . DEPENDS _native INCLUDE_PRIVATE)
install(TARGETS _native DESTINATION ddpstream)
install(FILES ${PROJECT_BINARY_DIR}/_native.pyi DESTINATION ddpstream)

if(DDPSTREAM_PRIVATE_ARROW)
  include(private_arrow.cmake)
endif()
