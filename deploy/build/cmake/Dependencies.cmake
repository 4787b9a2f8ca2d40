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
if(SKBUILD AND NOT TROUPE_TORCH_PACKAGE)
  set(TORCH_ROOT "")
elseif(SKBUILD AND NOT TORCH_ROOT)
  # The one that pip gave this build.
  execute_process(COMMAND "${Python_EXECUTABLE}" -c
    "import importlib.metadata as m; print(m.distribution('torch').locate_file('torch'))"
    OUTPUT_VARIABLE TORCH_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
if(TORCH_ROOT)
  troupe_find_torch()
endif()

set(NVIDIA_ROOT "$ENV{NVIDIA_ROOT}" CACHE PATH "CUDA 13 and cuDNN 9, as a toolkit or the folder nvidia/ of their wheels; empty to do without")
if(SKBUILD)
  set(NVIDIA_ROOT "$ENV{NVIDIA_ROOT}")
endif()
if(SKBUILD AND NOT NVIDIA_ROOT AND "$ENV{TROUPE_CUDA}" STREQUAL pypi)
  execute_process(COMMAND "${Python_EXECUTABLE}" -c
    "import importlib.metadata as m; print(m.distribution('nvidia-cuda-crt').locate_file('nvidia'))"
    OUTPUT_VARIABLE NVIDIA_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
