# What `./run arm` builds for aarch64: the inference library, the example that uses it, and the kernels' tests.
cmake_minimum_required(VERSION 3.25)
project(TroupeOnArm LANGUAGES CXX)
add_subdirectory(../../deploy/inference inference)
find_package(fmt REQUIRED)

add_executable(serve_policy ../../examples/embedding/serve_policy.cpp)
target_link_libraries(serve_policy PRIVATE Troupe::inference)

add_executable(kernel_tests ../core/kernels_test.cpp)
target_include_directories(kernel_tests PRIVATE ../.. ../../core/graph/include ../../core/model/include)
target_compile_definitions(kernel_tests PRIVATE DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN)
target_link_libraries(kernel_tests PRIVATE Troupe::inference fmt::fmt)
