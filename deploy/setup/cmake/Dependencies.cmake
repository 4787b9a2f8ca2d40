# Finds all that building Troupe needs.

include("${CMAKE_CURRENT_LIST_DIR}/Find.cmake")

troupe_find_for_core()
troupe_find_openssl()
troupe_find_caf()
troupe_find_package(nlohmann_json 3.11 nlohmann-json3-dev)
troupe_find_package(CLI11 2.1 libcli11-dev)
troupe_find_package(Boost 1.81 libboost1.81-dev)
find_path(protozero_INCLUDE_DIR protozero/pbf_writer.hpp)
troupe_require(protozero_INCLUDE_DIR protozero libprotozero-dev)

set(TORCH_ROOT "$ENV{TORCH_ROOT}" CACHE PATH "A folder of libtorch 2.11 or later, with include/ and lib/ in it; empty to do without")
if(TORCH_ROOT)
  troupe_find_torch()
endif()
