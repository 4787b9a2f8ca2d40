# Finds the libraries that Troupe links, for its own build and for its installed package. What is missing
# stops with one line that says what to install.

macro(troupe_require found what package)
  if(NOT ${found})
    message(FATAL_ERROR "${what} is missing: install it (on Debian: apt-get install ${package})")
  endif()
endmacro()

macro(troupe_find_package name version package)
  find_package(${name} ${version} CONFIG QUIET)
  troupe_require(${name}_FOUND "${name} ${version} or later" ${package})
endmacro()

# For libraries that come without a CMake package.
function(troupe_find_library target header library package)
  if(TARGET ${target})
    return()
  endif()
  find_path(${library}_INCLUDE_DIR ${header})
  find_library(${library}_LIBRARY ${library})
  troupe_require(${library}_INCLUDE_DIR ${header} ${package})
  troupe_require(${library}_LIBRARY lib${library} ${package})
  add_library(${target} UNKNOWN IMPORTED)
  set_target_properties(${target} PROPERTIES
    IMPORTED_LOCATION "${${library}_LIBRARY}" INTERFACE_INCLUDE_DIRECTORIES "${${library}_INCLUDE_DIR}")
endfunction()

macro(troupe_find_for_core)
  find_package(Threads REQUIRED)
  troupe_find_package(fmt 9 libfmt-dev)
  troupe_find_package(hwy 1.0 libhwy-dev)
  troupe_find_package(tomlplusplus 3.3 libtomlplusplus-dev)
  troupe_find_library(xxhash::xxhash xxhash.h xxhash libxxhash-dev)
endmacro()

macro(troupe_find_openssl)
  find_package(OpenSSL 3 QUIET)
  troupe_require(OPENSSL_FOUND "OpenSSL 3" libssl-dev)
endmacro()

macro(troupe_find_caf)
  troupe_find_library(caf::core caf/actor_system.hpp caf_core libcaf-dev)
  troupe_find_library(caf::io caf/io/middleman.hpp caf_io libcaf-dev)
  target_link_libraries(caf::core INTERFACE Threads::Threads)
  target_link_libraries(caf::io INTERFACE caf::core)
endmacro()

# Defines torch::torch from TORCH_ROOT.
function(troupe_find_torch)
  if(TARGET torch::torch)
    return()
  endif()
  if(NOT EXISTS "${TORCH_ROOT}/lib/libtorch_cpu.so" OR NOT EXISTS "${TORCH_ROOT}/include/ATen/ATen.h")
    message(FATAL_ERROR "libtorch is missing: TORCH_ROOT (\"${TORCH_ROOT}\") has no lib/libtorch_cpu.so and "
                        "include/ATen; set it to a folder of libtorch 2.11 or later, or use ./run, which installs one")
  endif()

  # libtorch's include folder also holds its own fmt and protobuf. Only torch's headers are put on the
  # path, so that every target sees the system's fmt.
  set(torch_headers "${CMAKE_CURRENT_BINARY_DIR}/torch-include")
  file(MAKE_DIRECTORY "${torch_headers}")
  foreach(folder ATen c10 caffe2 torch)
    file(CREATE_LINK "${TORCH_ROOT}/include/${folder}" "${torch_headers}/${folder}" SYMBOLIC)
  endforeach()

  add_library(torch::torch INTERFACE IMPORTED)
  target_include_directories(torch::torch INTERFACE "${torch_headers}" "${torch_headers}/torch/csrc/api/include")
  target_link_libraries(torch::torch INTERFACE "${TORCH_ROOT}/lib/libtorch_cpu.so" "${TORCH_ROOT}/lib/libc10.so")
  if(SKBUILD)
    # It brings CUDA with it in those builds of PyTorch that have CUDA.
    target_link_libraries(torch::torch INTERFACE
      -Wl,--push-state,--no-as-needed "${TORCH_ROOT}/lib/libtorch.so" -Wl,--pop-state)
  elseif(EXISTS "${TORCH_ROOT}/lib/libtorch_cuda.so")
    # Nothing refers to it by name: it registers its devices and kernels when it is loaded.
    target_link_libraries(torch::torch INTERFACE
      -Wl,--push-state,--no-as-needed "${TORCH_ROOT}/lib/libtorch_cuda.so" -Wl,--pop-state)
  endif()
  # conda-forge's build needs the newer C++ library that lies beside it, which is found at run time.
  target_link_options(torch::torch INTERFACE LINKER:--allow-shlib-undefined)
endfunction()
