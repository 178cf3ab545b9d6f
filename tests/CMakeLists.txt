find_package(doctest REQUIRED)
find_package(rapidcheck REQUIRED)
include_directories(${CMAKE_CURRENT_SOURCE_DIR})
add_compile_definitions(DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
link_libraries(doctest::doctest)

# The files of a program are compiled as one, which takes half the time. So their helpers need names
# of their own. Meson compiles them one by one.
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
set_source_files_properties(main.cpp train/main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# A test that hangs fails at its timeout. Tests run concurrently, so idle OpenMP threads would only
# spin on cores that another test needs.
function(ddpstream_add_test name timeout)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES TIMEOUT ${timeout}
                       ENVIRONMENT_MODIFICATION OMP_NUM_THREADS=set:1)
endfunction()

file(GLOB core_tests CONFIGURE_DEPENDS core/*_test.cpp)
set(threaded_tests ${core_tests})
list(FILTER threaded_tests INCLUDE REGEX "/(flat_map|from_shards|own_stage|property|source|to_arrays|worker_shard)_test")
set(kinds address,undefined thread)
set(lists core_tests threaded_tests)
foreach(sanitizers files IN ZIP_LISTS kinds lists)
  string(REPLACE , - name core-tests-${sanitizers})
  ddpstream_add_core_program(${name} main.cpp ${${files}})
  target_link_libraries(${name} PRIVATE rapidcheck)
  target_compile_options(${name} PRIVATE -O0 -g1 -fsanitize=${sanitizers} -fno-sanitize-recover=all)
  # Checks that are calls compile sooner than those written out in place.
  target_compile_options(${name} PRIVATE $<$<CXX_COMPILER_ID:GNU>:--param=asan-instrumentation-with-call-threshold=0>)
  # ASan finds what these would, and they take a third of the time.
  target_compile_options(${name} PRIVATE -fno-sanitize=null,alignment,vptr,pointer-overflow,object-size)
  target_compile_definitions(${name} PRIVATE _GLIBCXX_ASSERTIONS)
  target_link_options(${name} PRIVATE -fsanitize=${sanitizers})
  ddpstream_add_test(${name} 300 ${name})
endforeach()

ddpstream_add_core_program(parser-tests main.cpp parsers/parsers_test.cpp)
target_compile_options(parser-tests PRIVATE -O0 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all)
target_link_options(parser-tests PRIVATE -fsanitize=address,undefined)
ddpstream_add_test(parser-tests 300 parser-tests)

if(NOT COMMAND ddpstream_add_program)
  return()
endif()

file(GLOB table_tests CONFIGURE_DEPENDS table/*_test.cpp)
add_executable(table-tests main.cpp ${table_tests})
target_link_libraries(table-tests PRIVATE ddpstream::compiled)
target_compile_options(table-tests PRIVATE -O0)
ddpstream_add_test(table-tests 300 table-tests)

file(GLOB tensor_tests CONFIGURE_DEPENDS tensor/*_test.cpp)
ddpstream_add_program(tensor-tests main.cpp ${tensor_tests})
set_source_files_properties(main.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
ddpstream_add_test(tensor-tests 120 tensor-tests)

file(GLOB train_tests CONFIGURE_DEPENDS train/*_test.cpp)
ddpstream_add_program(train-tests train/main.cpp ${train_tests})
target_compile_definitions(train-tests PRIVATE DDPSTREAM_STORED="${CMAKE_CURRENT_SOURCE_DIR}/programs/stored")
foreach(ranks 1 2 3 4)
  ddpstream_add_test(train-tests-on-${ranks} 300 train-tests ${ranks})
endforeach()

ddpstream_add_program(probe programs/probe.cpp)
ddpstream_add_program(manual manual/blocks.cpp)
ddpstream_add_core_program(manual-pipelines manual/pipelines.cpp)
target_compile_options(manual-pipelines PRIVATE -O0)

# These run the programs from outside, or use the Python package that ./dev installs,
# and hold them against PyTorch, pandas and scikit-learn.
find_package(Python REQUIRED COMPONENTS Interpreter)
file(GLOB python_tests CONFIGURE_DEPENDS programs/test_*.py python/test_*.py toolchain/test_*.py)
foreach(file ${python_tests})
  cmake_path(GET file STEM name)
  ddpstream_add_test(${name} 900 Python::Interpreter -m pytest -q ${file})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT
    "DDPSTREAM_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY};CXX=${CMAKE_CXX_COMPILER}")
endforeach()

# The longest start first, so that no core is idle at the end.
set_tests_properties(test_frameworks test_full_guest test_lightning test_jobs test_other_builds test_s3 PROPERTIES COST 100)
