# The parsers' own libraries would bring libtorch and Asio with them.
set(parsers actors/wire.cpp actors/coordinator/progress.cpp actors/coordinator/credit_ledger.cpp
  deploy/inference/served_policy.cpp deploy/cli/report/chart.cpp deploy/cli/report/history.cpp
  deploy/cli/report/page.cpp net/cluster/agreement.cpp net/cluster/same_envs.cpp net/simulators/simulator_requests.cpp)
list(TRANSFORM parsers PREPEND "${PROJECT_SOURCE_DIR}/")
add_library(fuzzed_parsers OBJECT ${parsers})
# clang-tidy has them from those libraries.
set_target_properties(fuzzed_parsers PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
add_library(fuzz_targets OBJECT target.cpp algorithms.cpp files.cpp machines.cpp messages.cpp)
target_compile_definitions(fuzz_targets PRIVATE TROUPE_SOURCE="${PROJECT_SOURCE_DIR}")

troupe_program(fuzz_seeds seeds.cpp)
add_test(NAME fuzz/seeds COMMAND fuzz_seeds)
set_tests_properties(fuzz/seeds PROPERTIES ENVIRONMENT "TROUPE_WITHOUT_TORCH=the fuzzer does without it")
# `./run fuzz` builds this with clang and sanitizers. Other builds only list it for clang-tidy.
troupe_program(troupe_fuzz main.cpp)

foreach(library fuzzed_parsers fuzz_targets)
  troupe_options(${library})
  target_link_libraries(${library} PRIVATE fmt::fmt)
  target_compile_options(${library} PRIVATE $<$<CONFIG:Release>:-O0>)
endforeach()
foreach(program fuzz_seeds troupe_fuzz)
  target_link_libraries(${program} PRIVATE fuzzed_parsers fuzz_targets troupe_algorithms troupe_core caf::core)
  target_link_options(${program} PRIVATE
    "LINKER:--whole-archive,$<TARGET_FILE:troupe_algorithms>,$<TARGET_FILE:troupe_core>,--no-whole-archive")
endforeach()

if(CMAKE_BUILD_TYPE STREQUAL "Fuzz")
  target_link_options(troupe_fuzz PRIVATE -fsanitize=fuzzer)
  # CAF's headers bind references to null, and its templates take minutes to optimise with sanitizers.
  set_source_files_properties(messages.cpp PROPERTIES COMPILE_OPTIONS "-fno-sanitize=null;-O0")
  set_source_files_properties(algorithms.cpp files.cpp machines.cpp PROPERTIES COMPILE_OPTIONS -O0)
endif()
