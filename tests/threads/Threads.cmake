# The pool and all that runs on it, under ThreadSanitizer. CAF's own threads would drown its reports.

get_target_property(on_threads troupe_core SOURCES)
list(FILTER on_threads INCLUDE REGEX "troupe_core_(data|networks|backends|flow)\\.cpp$|^core/(support|kernels|backends|rollout)/|/(cartpole|pendulum|catch)\\.cpp$")
list(TRANSFORM on_threads PREPEND "${PROJECT_SOURCE_DIR}/" REGEX "^core/")
troupe_program(thread_tests threads/pool_test.cpp threads/kernels_test.cpp support/main.cpp ${on_threads})
target_link_libraries(thread_tests PRIVATE "$<LINK_LIBRARY:WHOLE_ARCHIVE,troupe_algorithms>" troupe_core doctest::doctest hwy::hwy
  nlohmann_json::nlohmann_json Boost::headers xxhash::xxhash)
target_compile_definitions(thread_tests PRIVATE TROUPE_VERSION="${PROJECT_VERSION}")
target_compile_options(thread_tests PRIVATE -fsanitize=thread -O1 -g1 -Wno-missing-field-initializers $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
target_link_options(thread_tests PRIVATE -fsanitize=thread)
# The sanitizer cannot start where addresses are very random, and containers may forbid turning that off.
add_test(NAME threads COMMAND sh -c "if setarch -R true; then exec setarch -R \"$0\"; else exec \"$0\"; fi" $<TARGET_FILE:thread_tests>)
set_tests_properties(threads PROPERTIES TIMEOUT 900 ENVIRONMENT TSAN_OPTIONS=halt_on_error=1)
set(thread_programs thread_tests)
