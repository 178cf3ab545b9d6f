ddpstream_add_core_program(example-own-stage own_stage.cpp)
ddpstream_add_core_program(example-range-sources range_sources.cpp)

if(NOT COMMAND ddpstream_add_program)
  return()
endif()

find_package(CLI11 REQUIRED)
ddpstream_add_program(ddpstream-windows FAST programs/windows.cpp)
# The time of these two goes to LibTorch, so optimising them more would only slow the build.
ddpstream_add_program(ddpstream-train FAST programs/train.cpp)
target_compile_options(ddpstream-train PRIVATE $<$<CONFIG:Release>:-O1>)
ddpstream_add_program(ddpstream-predict programs/predict.cpp)
foreach(program windows train predict)
  target_link_libraries(ddpstream-${program} PRIVATE CLI11::CLI11)
endforeach()

foreach(job churn cluster gan own_loop retrieval scaling slow_loader)
  string(REPLACE _ - name example-${job})
  ddpstream_add_program(${name} jobs/${job}.cpp)
endforeach()
