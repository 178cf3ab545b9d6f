# Copies the Arrow libraries of the build's pyarrow into the package, and links the module to those.
# They get sonames of their own, so the loader never takes them for those of the user's pyarrow.

execute_process(
  COMMAND ${Python_EXECUTABLE} -c "if True:
    from importlib.metadata import files
    print(*(file.locate() for file in files('pyarrow') or ()), sep=';', end='')"
  OUTPUT_VARIABLE libraries COMMAND_ERROR_IS_FATAL ANY)
set(notices ${libraries})
list(FILTER notices INCLUDE REGEX "dist-info/.*(LICENSE|NOTICE)\\.txt$")
list(FILTER libraries INCLUDE REGEX "/pyarrow/lib(arrow|arrow_s3|parquet)\\.so\\.[0-9]+$")
if(NOT libraries)
  message(FATAL_ERROR "ddpstream: this pyarrow is no wheel, so its Arrow cannot be carried. Leave \
out --no-build-isolation, or add --config-settings=cmake.define.DDPSTREAM_PRIVATE_ARROW=OFF to link it in place.")
endif()

foreach(library ${libraries})
  cmake_path(GET library FILENAME name)
  string(REPLACE .so -ddpstream.so private_name ${name})
  list(APPEND private_names ${private_name})
  list(APPEND renamings --replace-needed ${name} ${private_name})
endforeach()

file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/arrow) # As in the package, so that stubgen can import it.
find_program(PATCHELF patchelf REQUIRED NO_CACHE)
foreach(library name IN ZIP_LISTS libraries private_names)
  set(copy ${PROJECT_BINARY_DIR}/arrow/${name})
  add_custom_command(OUTPUT ${copy} DEPENDS ${library} VERBATIM
    COMMAND ${PATCHELF} --set-soname ${name} --output ${copy} ${library}
    COMMAND ${PATCHELF} ${renamings} ${copy})
  list(APPEND copies ${copy})
  # Given only a path to what is not there yet, CMake may make a -l of it.
  add_library(private::${name} SHARED IMPORTED GLOBAL)
  set_target_properties(private::${name} PROPERTIES IMPORTED_LOCATION ${copy} IMPORTED_SONAME ${name})
endforeach()
add_custom_target(private_arrow DEPENDS ${copies})
add_dependencies(_native private_arrow)

list(TRANSFORM private_names PREPEND private::)
set_target_properties(ddpstream::pyarrow_wheel PROPERTIES INTERFACE_LINK_LIBRARIES "${private_names}")
# This replaces the path that conda's compiler adds. Unlike a RUNPATH, an RPATH leaves the one of the
# interpreter in force, by which conda's finds the libstdc++ that its other packages need.
set_target_properties(_native PROPERTIES SKIP_BUILD_RPATH ON)
add_custom_command(TARGET _native POST_BUILD VERBATIM
  COMMAND ${PATCHELF} --force-rpath --set-rpath $ORIGIN/arrow $<TARGET_FILE:_native>)
install(PROGRAMS ${copies} DESTINATION ddpstream/arrow)
install(FILES ${notices} DESTINATION ${SKBUILD_METADATA_DIR}/licenses/arrow)
