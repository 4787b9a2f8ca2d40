cmake_minimum_required(VERSION 3.25)
project(Troupe VERSION 0.3.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
if(NOT CMAKE_BUILD_TYPE AND PROJECT_IS_TOP_LEVEL)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

option(TROUPE_TESTS "Define the test and benchmark targets" ${PROJECT_IS_TOP_LEVEL})
option(TROUPE_PYTHON_PACKAGE "Build the Python package's extension module, for Python_EXECUTABLE" OFF)
option(TROUPE_TORCH_PACKAGE "Install the libtorch module as a Python package" OFF)
option(TROUPE_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(TROUPE_UNITY "Compile sources in groups, which is much faster from scratch and slower after one change" ON)
option(TROUPE_WERROR "Treat compiler warnings as errors" OFF)

if(TROUPE_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -g1)
  # As shared libraries, the two do not write their reports to the same place. So each program has them,
  # and exports them for the modules that it loads.
  add_link_options(-fsanitize=address,undefined -static-libasan -static-libubsan -rdynamic)
endif()

include(deploy/build/cmake/Dependencies.cmake)
include(deploy/build/cmake/Targets.cmake)

# Where programs look for the backends' modules.
set(CMAKE_BUILD_RPATH "$ORIGIN/../lib" "${PROJECT_BINARY_DIR}/lib")
if(TORCH_ROOT)
  # For a libtorch that needs the newer C++ library beside it, since a process has only one.
  list(APPEND CMAKE_BUILD_RPATH "${TORCH_ROOT}/lib")
endif()

troupe_library(core EXCLUDE "backends/(torch|cuda)/.*")
target_link_libraries(troupe_core
  PUBLIC fmt::fmt
  PRIVATE hwy::hwy tomlplusplus::tomlplusplus nlohmann_json::nlohmann_json Boost::headers xxhash::xxhash Threads::Threads ${CMAKE_DL_LIBS})
target_compile_definitions(troupe_core PRIVATE TROUPE_VERSION="${PROJECT_VERSION}")
# What runs once in a while is optimised less. The inference library needs none of the groups for settings, files, the learner and the flow.
set(seldom $<$<CONFIG:Release>:-O1>)
troupe_unite(troupe_core formats "core/(support/json|data/safetensors|.*_json|export/(policy_file|older_policies))" ${seldom})
troupe_unite(troupe_core data "core/(support|data)/")
troupe_unite(troupe_core model "core/(model|graph)/")
troupe_unite(troupe_core networks "core/backends/cpu/networks/")
troupe_unite(troupe_core settings "core/(options|config|run|spec)/" ${seldom})
troupe_unite(troupe_core files "core/(checkpoint|mirror|export|offline|reporting)/" ${seldom})
troupe_unite(troupe_core backends "core/backends/")
troupe_unite(troupe_core learner "core/learner/")
troupe_unite(troupe_core flow "core/(algorithm|replay|rollout|envs)/[^/]*$")

# The rest of a sanitized build is not optimised, since that would take longer than its tests.
target_compile_options(troupe_core PRIVATE $<$<BOOL:${TROUPE_SANITIZE}>:-O1>)

troupe_library(algorithms)
target_link_libraries(troupe_algorithms PUBLIC troupe_core PRIVATE nlohmann_json::nlohmann_json)
troupe_precompile(troupe_algorithms core/learner/graph_algorithm.hpp ".")
troupe_unite(troupe_algorithms parts "algorithms/(parts|networks)/")
troupe_unite(troupe_algorithms recorded algorithms/recorded/ ${seldom})

# All that uses libtorch. A program loads it when a run needs it, or links it as Troupe::torch.
if(TORCH_ROOT)
  file(GLOB torch_sources CONFIGURE_DEPENDS core/backends/torch/*.cpp)
  add_library(troupe_torch SHARED ${torch_sources})
  troupe_options(troupe_torch)
  target_link_libraries(troupe_torch PRIVATE troupe_core nlohmann_json::nlohmann_json PUBLIC torch::torch fmt::fmt)
  target_compile_definitions(troupe_torch PRIVATE TROUPE_VERSION="${PROJECT_VERSION}")
  target_precompile_headers(troupe_torch PRIVATE <ATen/ATen.h> <torch/csrc/autograd/autograd.h>)
  # It only calls libtorch's kernels.
  target_compile_options(troupe_torch PRIVATE $<$<CONFIG:Release>:-O1>)
  set_target_properties(troupe_torch PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
  troupe_public(torch troupe_torch)
endif()

troupe_library(actors)
target_link_libraries(troupe_actors PUBLIC troupe_core PRIVATE caf::core)
troupe_unite(troupe_actors coordination "actors/(coordinator|embedding)/")
troupe_unite(troupe_actors rest actors/)
# Actors only pass messages on, and CAF's templates take twice as long to compile when fully optimised.
target_compile_options(troupe_actors PRIVATE $<$<CONFIG:Release>:-O1>)

# For simulators, which need nothing else of Troupe.
add_library(troupe_client STATIC net/simulators/client.cpp net/simulators/client_tls.cpp)
troupe_options(troupe_client)
target_link_libraries(troupe_client PRIVATE OpenSSL::SSL OpenSSL::Crypto)

troupe_library(net EXCLUDE "simulators/client.*")
target_link_libraries(troupe_net
  PUBLIC troupe_actors PRIVATE caf::io Boost::headers OpenSSL::SSL nlohmann_json::nlohmann_json)
troupe_unite(troupe_net asio "net/.*asio_")
# These run for each copy at each step.
troupe_unite(troupe_net stepping "net/python/python_(batch|env)" $<$<CONFIG:Release>:-O3>)
troupe_unite(troupe_net rest net/)
troupe_embed_python(troupe_net net/python/launch.py deploy/python/troupe)
# g++ takes the way in which Asio recycles coroutine frames for a mistake.
target_compile_options(troupe_net PRIVATE $<$<CONFIG:Release>:-O1> -Wno-mismatched-new-delete)

# Everything in one name. Environments and algorithms register themselves from files that nothing
# refers to, which a linker would otherwise leave out.
add_library(troupe_runtime INTERFACE)
target_link_libraries(troupe_runtime INTERFACE troupe_net troupe_actors troupe_algorithms troupe_core)
target_link_options(troupe_runtime INTERFACE
  "LINKER:--whole-archive,$<TARGET_FILE:troupe_net>,$<TARGET_FILE:troupe_actors>,$<TARGET_FILE:troupe_algorithms>,$<TARGET_FILE:troupe_core>,--no-whole-archive")

troupe_library(deploy EXCLUDE "(build|inference|python|training)/.*|cli/entry.cpp")
target_link_libraries(troupe_deploy PUBLIC troupe_runtime PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)
troupe_unite(troupe_deploy all deploy/)
target_compile_options(troupe_deploy PRIVATE $<$<CONFIG:Release>:-O1>)

troupe_program(troupe deploy/cli/entry.cpp)
target_link_libraries(troupe PRIVATE troupe_deploy)
# Plug-ins take Troupe's functions and registries from the program that loads them.
set_target_properties(troupe PROPERTIES ENABLE_EXPORTS ON)

add_library(troupe_inference STATIC deploy/inference/served_policy.cpp deploy/inference/server.cpp)
troupe_options(troupe_inference)
target_link_libraries(troupe_inference PRIVATE troupe_core)

troupe_public(client troupe_client)
troupe_public(env troupe_core)
troupe_public(inference troupe_inference)
troupe_public(plugin fmt::fmt)
troupe_public(troupe troupe_runtime caf::core)
troupe_public(main troupe_deploy caf::core)
foreach(target troupe_public_troupe troupe_public_main)
  target_link_options(${target} INTERFACE "LINKER:-rpath,${PROJECT_BINARY_DIR}/lib$<$<BOOL:${TORCH_ROOT}>::${TORCH_ROOT}/lib>")
endforeach()
if(TORCH_ROOT)
  add_dependencies(troupe_runtime troupe_torch)
endif()
if(NVIDIA_ROOT)
  include(deploy/build/cmake/Cuda.cmake)
endif()

include(deploy/build/cmake/Shared.cmake)

if(PROJECT_IS_TOP_LEVEL)
  include(deploy/build/cmake/Install.cmake)
  add_subdirectory(examples EXCLUDE_FROM_ALL)
endif()

if(TROUPE_PYTHON_PACKAGE)
  include(deploy/build/cmake/Python.cmake)
endif()
if(TROUPE_TORCH_PACKAGE)
  include(deploy/build/cmake/TorchPackage.cmake)
endif()

# They hold the kernels to libtorch's autograd.
if(TROUPE_TESTS AND TORCH_ROOT)
  enable_testing()
  add_subdirectory(tests EXCLUDE_FROM_ALL)
endif()
