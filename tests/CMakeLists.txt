troupe_find_package(doctest 2.4 doctest-dev)

file(GLOB sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}"
  support/*.cpp core/*.cpp algorithms/*.cpp actors/*.cpp)
troupe_program(troupe_tests ${sources})
target_link_libraries(troupe_tests PRIVATE troupe_runtime doctest::doctest torch::torch caf::core)
target_compile_options(troupe_tests PRIVATE $<$<CONFIG:Release>:-O0> -Wno-missing-field-initializers)
target_compile_definitions(troupe_tests PRIVATE DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
troupe_precompile(troupe_tests tests/support/harness.hpp "^(core|algorithms|actors)/")

# One test for each file.
foreach(source ${sources})
  if(source MATCHES "^(.*)_test\\.cpp$")
    add_test(NAME ${CMAKE_MATCH_1} COMMAND troupe_tests "--source-file=*/${source}")
    set_tests_properties(${CMAKE_MATCH_1} PROPERTIES TIMEOUT 900 FAIL_REGULAR_EXPRESSION "test cases: +0 ")
  endif()
endforeach()

troupe_program(env_trace tools/env_trace.cpp)
target_link_libraries(env_trace PRIVATE "$<LINK_LIBRARY:WHOLE_ARCHIVE,troupe_core>")

troupe_program(fma_peak bench/fma_peak.cpp)
target_link_libraries(fma_peak PRIVATE hwy::hwy fmt::fmt)

add_custom_target(tests DEPENDS troupe_tests env_trace fma_peak)
