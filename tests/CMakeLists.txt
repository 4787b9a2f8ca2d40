troupe_find_package(doctest 2.4 doctest-dev)

function(troupe_test_options target)
  target_link_libraries(${target} PRIVATE troupe_runtime Troupe::inference Troupe::client doctest::doctest Troupe::torch caf::core)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O0> -Wno-missing-field-initializers)
  target_compile_definitions(${target} PRIVATE DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
endfunction()

file(GLOB support CONFIGURE_DEPENDS support/*.cpp)
# Every algorithm that is registered in the test programs gets the conformance suite.
set(TROUPE_TESTED_ALGORITHMS "" CACHE STRING "Source files of further algorithms, for the conformance suite")
add_library(test_support OBJECT ${support} ${TROUPE_TESTED_ALGORITHMS}
  ../examples/embedding/reinforce.cpp ../examples/embedding/munchausen.cpp ../examples/embedding/gated_layer.cpp)
troupe_options(test_support)
troupe_test_options(test_support)

# troupe_suite(NAME PATTERN...): a doctest program, with a ctest entry for each of its test files.
function(troupe_suite name)
  file(GLOB sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" ${ARGN})
  troupe_program(${name} ${sources} $<TARGET_OBJECTS:test_support>)
  troupe_test_options(${name})
  foreach(source ${sources})
    if(source MATCHES "^(.*)_test\\.cpp$")
      add_test(NAME ${CMAKE_MATCH_1} COMMAND ${name} "--source-file=*/${source}")
      set_tests_properties(${CMAKE_MATCH_1} PROPERTIES TIMEOUT 900 FAIL_REGULAR_EXPRESSION "test cases: +0 ")
    endif()
  endforeach()
endfunction()

troupe_suite(troupe_tests core/*.cpp algorithms/*.cpp actors/*.cpp net/*.cpp deploy/*.cpp)
troupe_precompile(troupe_tests tests/support/harness.hpp "^(core|algorithms|actors)/")
# libtorch allows one kind of accelerator in a process, so the stand-in has a program of its own.
troupe_suite(device_tests devices/*.cpp)

if(NVIDIA_ROOT)
  include(cuda/Cuda.cmake)
endif()

if(NOT TROUPE_SANITIZE)
  include(threads/Threads.cmake)
endif()

add_library(shapes_env MODULE kit/shapes_env.cpp)
troupe_options(shapes_env)
target_link_libraries(shapes_env PRIVATE Troupe::plugin)
set_target_properties(shapes_env PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")

file(GLOB simulation CONFIGURE_DEPENDS simulation/*.cpp)
troupe_program(simulate ${simulation})
target_link_libraries(simulate PRIVATE troupe_runtime caf::core CLI11::CLI11 Boost::headers)
troupe_precompile(simulate actors/protocols/all.hpp "/(cluster|network|rules|session).cpp$")
target_compile_options(simulate PRIVATE $<$<CONFIG:Release>:-O1>)
add_test(NAME simulation COMMAND simulate --count 300 --jobs 1)
set_tests_properties(simulation PROPERTIES TIMEOUT 1800)

troupe_program(env_trace tools/env_trace.cpp)
target_link_libraries(env_trace PRIVATE "$<LINK_LIBRARY:WHOLE_ARCHIVE,troupe_core>")

troupe_program(one_gradient tools/one_gradient.cpp)
target_link_libraries(one_gradient PRIVATE troupe_runtime)

troupe_program(project_threads bench/project_threads.cpp)
target_link_libraries(project_threads PRIVATE troupe_runtime)

troupe_program(faulty_troupe tools/faulty_troupe.cpp)
target_link_libraries(faulty_troupe PRIVATE troupe_deploy)

# AddressSanitizer replaces the allocator for the whole process, so it sees every library's leaks.
troupe_program(trainer_cycles tools/trainer_cycles.cpp)
target_link_libraries(trainer_cycles PRIVATE Troupe::troupe)
target_compile_options(trainer_cycles PRIVATE -fsanitize=address -O1)
target_link_options(trainer_cycles PRIVATE -fsanitize=address)
add_test(NAME trainer_cycles COMMAND trainer_cycles)

troupe_program(fma_peak bench/fma_peak.cpp)
target_link_libraries(fma_peak PRIVATE troupe_core hwy::hwy)

# The examples of 0.2, as they were. Three have not changed since 0.1.
add_executable(released_0_2_troupe released/embedding/my_troupe.cpp released/embedding/walk_env.cpp
  released/embedding/gated_model.cpp released/0.2/embedding/reinforce.cpp released/0.2/embedding/munchausen.cpp)
target_link_libraries(released_0_2_troupe PRIVATE Troupe::main Troupe::torch)
add_executable(released_0_2_service released/0.2/embedding/service.cpp)
target_link_libraries(released_0_2_service PRIVATE Troupe::troupe Troupe::c)
add_executable(released_0_2_by_hand released/0.2/embedding/by_hand.cpp)
target_link_libraries(released_0_2_by_hand PRIVATE Troupe::troupe)
add_executable(released_0_2_serve_policy released/0.2/embedding/serve_policy.cpp)
target_link_libraries(released_0_2_serve_policy PRIVATE Troupe::inference)
set(released_programs released_0_2_troupe released_0_2_service released_0_2_by_hand released_0_2_serve_policy)
foreach(program ${released_programs})
  target_compile_options(${program} PRIVATE $<$<CONFIG:Release>:-O0>)
endforeach()
# It spawns a function with no arguments, for which CAF binds a reference to null.
target_compile_options(released_0_2_service PRIVATE $<$<BOOL:${TROUPE_SANITIZE}>:-fno-sanitize=null>)

# tests/deploy/test_installed.py builds it against the package. This is for the linter.
add_executable(shared_host EXCLUDE_FROM_ALL deploy/host/host.cpp)
target_link_libraries(shared_host PRIVATE Troupe::shared)

add_subdirectory(fuzz)

add_custom_target(tests DEPENDS troupe_c troupe_shared cartpole_simulator serve_policy trainer_cycles troupe_tests device_tests env_trace faulty_troupe fma_peak
  ${cuda_programs} ${thread_programs} fuzz_seeds one_gradient shapes_env simulate project_threads ${released_programs})
