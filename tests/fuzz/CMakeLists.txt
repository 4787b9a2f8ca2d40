# `./run fuzz` builds this with clang and sanitizers. Other builds only list it for clang-tidy.
troupe_program(troupe_fuzz main.cpp files.cpp messages.cpp)
target_link_libraries(troupe_fuzz PRIVATE "$<LINK_LIBRARY:WHOLE_ARCHIVE,troupe_core>" caf::core)
target_compile_definitions(troupe_fuzz PRIVATE TROUPE_SOURCE="${PROJECT_SOURCE_DIR}")

if(CMAKE_BUILD_TYPE STREQUAL "Fuzz")
  # Their own libraries would bring libtorch and Asio with them.
  set(parsers actors/wire.cpp actors/coordinator/progress.cpp actors/coordinator/credit_ledger.cpp
    deploy/product/inference/served_policy.cpp deploy/product/report/chart.cpp deploy/product/report/history.cpp
    deploy/product/report/page.cpp net/simulators/simulator_requests.cpp)
  list(TRANSFORM parsers PREPEND "${PROJECT_SOURCE_DIR}/")
  target_sources(troupe_fuzz PRIVATE ${parsers})
  target_link_options(troupe_fuzz PRIVATE -fsanitize=fuzzer)
  # CAF's headers bind references to null, and its templates take minutes to optimise with sanitizers.
  set_source_files_properties(messages.cpp PROPERTIES COMPILE_OPTIONS "-fno-sanitize=null;-O0")
  set_source_files_properties(files.cpp PROPERTIES COMPILE_OPTIONS -O0)
endif()
