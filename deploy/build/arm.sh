# shellcheck shell=bash disable=SC2154
# Cross-compiles the inference library for aarch64, and tests it under qemu.

arm_packages=(libfmt-dev libfmt9 libhwy-dev libhwy1 libxxhash-dev libxxhash0)

# Debian's own, unpacked into a folder, so that the system gets no second architecture.
install_arm_libraries() {
  local apt=(apt-get -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o "Dir::State::Lists=$1/lists"
    -o "Dir::Cache=$1/cache" -o Dir::State::status=/dev/null) package
  mkdir -p "$1/lists/partial" "$1/cache" "$1/packages"
  step "fetching the lists of packages for arm64" "${apt[@]}" update
  (cd "$1/packages" && step "fetching ${arm_packages[*]}" "${apt[@]}" download "${arm_packages[@]}")
  for package in "$1"/packages/*.deb; do dpkg-deb -x "$package" "$1"; done
  rm -rf "$1/lists" "$1/cache" "$1/packages"
}

test_on_arm() {
  local libraries=$cache/arm64 folder=$build/arm
  build_targets troupe
  need_packages g++-aarch64-linux-gnu qemu-user
  need_python_tools
  locked "$cache" install_once "$libraries" "${arm_packages[*]}" install_arm_libraries
  step "configuring $folder" cmake -S "$root/tests/arm" -B "$folder" -G Ninja -DCMAKE_BUILD_TYPE=Release \
    -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ \
    "-DCMAKE_PREFIX_PATH=$libraries/usr"
  step "building for aarch64" ninja -C "$folder" -j "$(build_jobs)"
  export QEMU_LD_PREFIX=/usr/aarch64-linux-gnu QEMU_CPU=cortex-a72
  qemu-aarch64 "$folder/kernel_tests"
  TROUPE_BIN=$build/bin TROUPE_ARM=$folder "$python_tools/bin/python" -m pytest -q -n 2 -c "$root/pyproject.toml" \
    "$root/tests/deploy/test_export.py" "$root/tests/deploy/test_c_export.py" -k "same_actions or on_arm"
}
