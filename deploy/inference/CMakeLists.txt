# The inference library alone, for a robot's computer: it needs neither CAF nor libtorch, and it can be
# cross-compiled. The whole project's build does not use this file.
cmake_minimum_required(VERSION 3.25)
cmake_path(SET root NORMALIZE "${CMAKE_CURRENT_LIST_DIR}/../..")
file(STRINGS "${root}/CMakeLists.txt" declaration REGEX "^project")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${declaration}")
project(TroupeInference VERSION ${version} LANGUAGES CXX)
if(NOT CMAKE_BUILD_TYPE AND PROJECT_IS_TOP_LEVEL)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

include("${root}/deploy/build/cmake/Find.cmake")
find_package(Threads REQUIRED)
troupe_find_package(fmt 9 libfmt-dev)
troupe_find_package(hwy 1.0 libhwy-dev)
troupe_find_package(nlohmann_json 3.11 nlohmann-json3-dev)
troupe_find_library(xxhash::xxhash xxhash.h xxhash libxxhash-dev)
find_path(Boost_INCLUDE_DIR boost/version.hpp)
troupe_require(Boost_INCLUDE_DIR Boost libboost1.81-dev)

file(GLOB sources CONFIGURE_DEPENDS "${root}/core/support/*.cpp" "${root}/core/data/*.cpp" "${root}/core/kernels/*.cpp"
  "${root}/core/graph/*.cpp" "${root}/core/model/*.cpp" "${root}/core/backends/*.cpp" "${root}/core/backends/cpu/*.cpp"
  "${root}/core/backends/cpu/networks/*.cpp")
foreach(name core/envs/spec_json core/export/acting_json core/export/older_policies core/export/policy_file
    deploy/inference/served_policy deploy/inference/server)
  list(APPEND sources "${root}/${name}.cpp")
endforeach()
file(GLOB includes "${root}/core/*/include")

add_library(troupe_inference STATIC ${sources})
add_library(Troupe::inference ALIAS troupe_inference)
target_include_directories(troupe_inference PUBLIC "${root}/deploy/include" PRIVATE "${root}" ${includes} "${Boost_INCLUDE_DIR}")
target_compile_features(troupe_inference PUBLIC cxx_std_20)
target_compile_options(troupe_inference PRIVATE -fno-math-errno -fno-semantic-interposition -Wno-psabi)
target_compile_definitions(troupe_inference PRIVATE TROUPE_VERSION="${PROJECT_VERSION}")
target_link_libraries(troupe_inference
  PRIVATE fmt::fmt hwy::hwy nlohmann_json::nlohmann_json xxhash::xxhash Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(troupe_inference PROPERTIES POSITION_INDEPENDENT_CODE ON)

add_library(troupe_c SHARED c_api.cpp)
add_library(Troupe::c ALIAS troupe_c)
target_include_directories(troupe_c PUBLIC "${root}/deploy/include" PRIVATE "${root}")
target_link_libraries(troupe_c PRIVATE troupe_inference)
target_link_options(troupe_c PRIVATE LINKER:--exclude-libs,ALL LINKER:--no-undefined)

include(GNUInstallDirs)
install(TARGETS troupe_c)
install(FILES "${root}/deploy/include/troupe/inference.h" DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/troupe")
