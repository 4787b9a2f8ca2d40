# What `cmake --install` and CPack give.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

file(RELATIVE_PATH bin_to_lib "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
set_target_properties(troupe PROPERTIES INSTALL_RPATH "$ORIGIN/${bin_to_lib};$ORIGIN/${bin_to_lib}/troupe")
if(TORCH_ROOT)
  set_property(TARGET troupe APPEND PROPERTY INSTALL_RPATH "${TORCH_ROOT}/lib")
  set_target_properties(troupe_torch PROPERTIES INSTALL_RPATH "$ORIGIN/troupe;${TORCH_ROOT}/lib")
  install(TARGETS troupe_torch)
endif()
if(NVIDIA_ROOT)
  install(TARGETS troupe_cuda LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
install(TARGETS troupe_actors troupe_algorithms troupe_c troupe_client troupe_core troupe_deploy troupe_inference troupe_net troupe_shared)
# With all that they link beyond the C and C++ runtimes.
install(TARGETS troupe RUNTIME_DEPENDENCY_SET bundled)
install(RUNTIME_DEPENDENCY_SET bundled PRE_EXCLUDE_REGEXES ${troupe_runtimes} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/troupe)
install(FILES ${renamed_libraries} DESTINATION ${CMAKE_INSTALL_LIBDIR}/troupe)
install(CODE "
  include([[${CMAKE_CURRENT_LIST_DIR}/InstallHeaders.cmake]])
  set(headers [[${CMAKE_INSTALL_INCLUDEDIR}]])
  cmake_path(ABSOLUTE_PATH headers BASE_DIRECTORY \"\${CMAKE_INSTALL_PREFIX}\")
  troupe_install_headers([[${PROJECT_SOURCE_DIR}]] \"\${headers}\")")
install(DIRECTORY examples deploy/python deploy/operations/helm deploy/operations/nodes deploy/operations/prometheus
  deploy/operations/slurm deploy/operations/systemd DESTINATION ${CMAKE_INSTALL_DATADIR}/troupe
  PATTERN __pycache__ EXCLUDE PATTERN native EXCLUDE)
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/troupe)
install(FILES README.md DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/troupe)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Troupe)
configure_package_config_file(deploy/build/cmake/TroupeConfig.cmake.in TroupeConfig.cmake INSTALL_DESTINATION ${package_folder}
  PATH_VARS CMAKE_INSTALL_INCLUDEDIR CMAKE_INSTALL_LIBDIR)
write_basic_package_version_file(TroupeConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES deploy/build/cmake/Find.cmake "${PROJECT_BINARY_DIR}/TroupeConfig.cmake"
  "${PROJECT_BINARY_DIR}/TroupeConfigVersion.cmake" DESTINATION ${package_folder})

set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_NAME troupe)
include(CPack)
