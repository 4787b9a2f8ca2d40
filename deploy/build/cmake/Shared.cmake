# The shared libraries: libtroupe_c.so, which serves policies to C, and libtroupe.so, which is all that has no CAF, fmt or
# Boost in its interface. Each finds what it links in troupe/, beside itself.

set(private_folder "${PROJECT_BINARY_DIR}/lib/troupe")
add_executable(rename_symbols deploy/build/rename_symbols.cpp)

# Sets renamed_libraries to private copies of CAF and fmt.
get_target_property(fmt_LIBRARY fmt::fmt LOCATION)
set(renamed_libraries)
foreach(library "${caf_core_LIBRARY}" "${caf_io_LIBRARY}" "${fmt_LIBRARY}")
  if(library MATCHES "\\.a$")
    continue()
  endif()
  execute_process(COMMAND "${CMAKE_OBJDUMP}" -p "${library}" OUTPUT_VARIABLE headers COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCH "SONAME +([^\n]+)" found "${headers}")
  string(REPLACE libcaf_ libcbE_ name "${CMAKE_MATCH_1}")
  string(REPLACE libfmt. libfnS. name "${name}")
  add_custom_command(OUTPUT "${private_folder}/${name}" DEPENDS rename_symbols "${library}" VERBATIM
    COMMAND "${CMAKE_COMMAND}" -E make_directory "${private_folder}"
    COMMAND rename_symbols "${library}" "${private_folder}/${name}")
  list(APPEND renamed_libraries "${private_folder}/${name}")
endforeach()
add_custom_target(troupe_renamed_libraries DEPENDS ${renamed_libraries})

# troupe_shared_library(TARGET NAME EXPORTS SOURCE...): EXPORTS are the global patterns of a version script.
function(troupe_shared_library target name exports)
  add_library(${target} SHARED ${ARGN})
  troupe_options(${target})
  set(script "${PROJECT_BINARY_DIR}/${target}.map")
  string(REPLACE " " "; " exports "${exports}")
  file(CONFIGURE OUTPUT "${script}" CONTENT "{ global: ${exports}; local: *; };\n")
  target_link_options(${target} PRIVATE "LINKER:--version-script=${script}")
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib"
    LINK_DEPENDS "${script}" BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN;$ORIGIN/troupe")
  add_dependencies(${target} troupe_renamed_libraries)
  add_custom_command(TARGET ${target} POST_BUILD COMMAND rename_symbols "$<TARGET_FILE:${target}>" "$<TARGET_FILE:${target}>" VERBATIM)
endfunction()

troupe_shared_library(troupe_c troupe_c "troupe_*" deploy/inference/c_api.cpp)
target_link_libraries(troupe_c PRIVATE troupe_inference)

# Only what is in the namespace `troupe`: its functions, virtual tables and type information.
troupe_shared_library(troupe_shared troupe "troupe_* _ZN6troupe* _ZNK6troupe* _ZT?N6troupe*" deploy/inference/c_api.cpp
  deploy/training/c_api.cpp)
target_link_libraries(troupe_shared PRIVATE troupe_runtime troupe_client troupe_inference)
target_link_options(troupe_shared PRIVATE "LINKER:--whole-archive,$<TARGET_FILE:troupe_client>,$<TARGET_FILE:troupe_inference>,--no-whole-archive")

troupe_public(c troupe_c)
troupe_public(c_training troupe_shared)
troupe_public(shared troupe_shared)
target_compile_definitions(troupe_public_shared INTERFACE TROUPE_SHARED)
