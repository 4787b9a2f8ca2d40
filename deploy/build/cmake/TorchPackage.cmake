# The libtorch module as a Python package of its own. It shares the libraries that troupe-rl carries, which finds
# libtorch for it.
if(NOT TORCH_ROOT)
  message(FATAL_ERROR "libtorch is missing: install PyTorch, or set TORCH_ROOT")
endif()

file(STRINGS "${TORCH_ROOT}/include/torch/headeronly/version.h" numbers REGEX "define TORCH_VERSION_(MAJOR|MINOR|PATCH)")
list(TRANSFORM numbers REPLACE "^.* " "")
list(JOIN numbers . pytorch_version)
file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/torch-package/__init__.py" CONTENT "TORCH_VERSION = \"${pytorch_version}\"\n")

set_target_properties(troupe_torch PROPERTIES INSTALL_RPATH "$ORIGIN/../troupe/runtime/lib")
install(TARGETS troupe_torch LIBRARY DESTINATION troupe_torch COMPONENT torch_package EXCLUDE_FROM_ALL)
install(FILES "${PROJECT_BINARY_DIR}/torch-package/__init__.py" DESTINATION troupe_torch COMPONENT torch_package EXCLUDE_FROM_ALL)
