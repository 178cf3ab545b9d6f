find_package(benchmark REQUIRED)
include_directories(${CMAKE_CURRENT_SOURCE_DIR})

ddpstream_add_core_program(core-benchmarks core/stages.cpp core/windows.cpp allocations/count.cpp)
target_link_libraries(core-benchmarks PRIVATE benchmark::benchmark_main)

ddpstream_add_core_program(bare-loops bare_loops.cpp)
target_link_libraries(bare-loops PRIVATE benchmark::benchmark_main)

if(COMMAND ddpstream_add_program)
  ddpstream_add_program(tensor-benchmarks FAST tensors.cpp)
  target_link_libraries(tensor-benchmarks PRIVATE benchmark::benchmark_main)
  add_executable(shard-benchmarks shards.cpp)
  target_include_directories(shard-benchmarks PRIVATE ../tests)
  target_link_libraries(shard-benchmarks PRIVATE ddpstream::compiled benchmark::benchmark_main)
endif()
