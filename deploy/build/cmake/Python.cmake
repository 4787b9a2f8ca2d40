# The compiled parts of the Python package, which install as the component `python`: the extension module, the
# program, and the libraries that those link beyond the C and C++ runtimes.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

# One module serves every version of Python, through the package nanobind-backend.
nanobind_add_module(troupe_python NB_SUPPRESS_WARNINGS NOMINSIZE BACKEND_MODULE nanobind_backend BACKEND_PYPI nanobind_backend
  deploy/python/native/module.cpp deploy/python/native/saved_policy.cpp)
troupe_options(troupe_python)
target_link_libraries(troupe_python PRIVATE troupe_inference troupe_algorithms troupe_core)
target_link_options(troupe_python PRIVATE
  "LINKER:--whole-archive,$<TARGET_FILE:troupe_algorithms>,$<TARGET_FILE:troupe_core>,--no-whole-archive,--exclude-libs,ALL")
set_target_properties(troupe_python PROPERTIES OUTPUT_NAME _native INSTALL_RPATH "$ORIGIN/lib")

# Programs look for libraries in ../lib.
set(package troupe/runtime)
install(TARGETS troupe troupe_python RUNTIME_DEPENDENCY_SET linked
  RUNTIME DESTINATION ${package}/bin COMPONENT python EXCLUDE_FROM_ALL
  LIBRARY DESTINATION ${package} COMPONENT python EXCLUDE_FROM_ALL)
install(RUNTIME_DEPENDENCY_SET linked
  PRE_EXCLUDE_REGEXES ${troupe_runtimes}
  LIBRARY DESTINATION ${package}/lib COMPONENT python EXCLUDE_FROM_ALL)

if(SKBUILD)
  set_target_properties(troupe PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")
endif()

if(SKBUILD AND NVIDIA_ROOT)
  set(wheels "$ORIGIN/../../../nvidia")
  set_target_properties(troupe_cuda PROPERTIES INSTALL_RPATH "$ORIGIN;${wheels}/cu13/lib;${wheels}/cudnn/lib" INSTALL_RPATH_USE_LINK_PATH OFF)
  install(TARGETS troupe_cuda LIBRARY DESTINATION ${package}/lib COMPONENT python EXCLUDE_FROM_ALL)
endif()
