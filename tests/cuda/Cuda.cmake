# The CUDA backend's stand-in, and the tests that run on it.

set(stand_in_kernels "${PROJECT_BINARY_DIR}/stand-in-kernels")
file(GLOB stand_in CONFIGURE_DEPENDS cuda/stand_in/*.cpp)
add_library(stand_in_objects OBJECT ${stand_in})
troupe_options(stand_in_objects)
target_link_libraries(stand_in_objects PUBLIC troupe_core nvidia_headers)
troupe_unite(stand_in_objects all .)
target_compile_definitions(stand_in_objects PRIVATE TROUPE_STAND_IN_KERNELS="${stand_in_kernels}")
target_compile_options(stand_in_objects PRIVATE -Wno-deprecated-declarations)
troupe_embed(stand_in_objects troupe::stand_in host_headers
  "${CMAKE_CURRENT_LIST_DIR}/stand_in/threads.hpp" "${CMAKE_CURRENT_LIST_DIR}/stand_in/host_kernel.hpp")
troupe_cuda_module(troupe_cuda_stand_in $<TARGET_OBJECTS:stand_in_objects>)

# It has the stand-in's functions in itself, where libtorch would take them for CUDA's.
troupe_program(stand_in_tests tools/stand_in_test.cpp support/main.cpp)
target_link_libraries(stand_in_tests PRIVATE stand_in_objects troupe_cuda_objects doctest::doctest)
target_compile_options(stand_in_tests PRIVATE $<$<CONFIG:Release>:-O0>)
add_test(NAME cuda/stand_in COMMAND stand_in_tests)

troupe_suite(cuda_tests cuda/*.cpp)
target_sources(cuda_tests PRIVATE core/graph_test.cpp core/layers_test.cpp)
add_dependencies(cuda_tests troupe_cuda_stand_in)

troupe_program(compile_kernels tools/compile_kernels.cpp)
target_link_libraries(compile_kernels PRIVATE troupe_cuda_objects ${nvidia_libraries})
target_compile_options(compile_kernels PRIVATE $<$<CONFIG:Release>:-O0>)

foreach(name graph layers)
  add_test(NAME cuda/${name} COMMAND cuda_tests "--source-file=*/${name}_test.cpp")
endforeach()
get_directory_property(generating TESTS)
list(FILTER generating INCLUDE REGEX "^cuda/")
list(REMOVE_ITEM generating cuda/stand_in)
# They go first, since the compiler waits for them.
set_tests_properties(${generating} PROPERTIES FIXTURES_SETUP kernels COST 1000 TIMEOUT 1800)
set_property(TEST cuda/conformance cuda/count APPEND PROPERTY ENVIRONMENT "TROUPE_TEST_SHARD=0 3")
# It finds its kernels compiled.
set_tests_properties(cuda/count PROPERTIES DEPENDS cuda/conformance)
# Without the system's cache of libraries, NVRTC is found as it is in NVIDIA's wheels.
find_program(loader ld.so)
set(architectures 80 90)
set(one_in_so_many 10 2)
foreach(architecture one_in IN ZIP_LISTS architectures one_in_so_many)
  add_test(NAME cuda/sm_${architecture} COMMAND $<$<BOOL:${loader}>:${loader}$<SEMICOLON>--inhibit-cache>
    $<TARGET_FILE:compile_kernels> "${stand_in_kernels}" ${architecture} ${one_in} COMMAND_EXPAND_LISTS)
  set_tests_properties(cuda/sm_${architecture} PROPERTIES FIXTURES_REQUIRED kernels COST 500 TIMEOUT 3600)
endforeach()

set(cuda_programs cuda_tests stand_in_tests compile_kernels)
