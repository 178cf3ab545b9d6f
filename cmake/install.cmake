# The package is headers and CMake code, so it suits any machine and can be moved.

include(CMakePackageConfigHelpers)
set(package share/cmake/ddpstream)
write_basic_package_version_file(ddpstreamConfigVersion.cmake COMPATIBILITY AnyNewerVersion
                                 ARCH_INDEPENDENT)

install(DIRECTORY include/ddpstream DESTINATION include)
# Under its final name here, it would make find_package take a checkout for an installed package.
install(FILES cmake/package.cmake DESTINATION ${package} RENAME ddpstreamConfig.cmake)
install(FILES cmake/layers.cmake cmake/wheels.py
              ${PROJECT_BINARY_DIR}/ddpstreamConfigVersion.cmake DESTINATION ${package})
install(FILES LICENSE DESTINATION share/doc/ddpstream)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME ddpstream-${PROJECT_VERSION})
  include(CPack)
endif()
