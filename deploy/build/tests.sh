# shellcheck shell=bash disable=SC2154
# Runs the test suites.

arm_tools=(gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user)

# run_tests [PYTEST_ARGUMENT...]: fails only after both suites have run.
run_tests() {
  local status=0
  [[ ${TROUPE_TORCH:-} != none ]] || die "the tests hold the kernels to libtorch's autograd; unset TROUPE_TORCH"
  build_targets troupe tests
  need_python_tools
  locked "$build" build_python_module
  need_packages git iproute2 openssl rclone clang-14 libx11-dev "${arm_tools[@]}"
  need_promtool
  need_operators_tools
  need_pytorch
  TROUPE_KERNEL_CACHE=$cache/kernels ctest --test-dir "$build" --output-on-failure --no-tests=error -j 2 || status=$?
  PATH=$PATH:$operators_tools TROUPE_BIN=$build/bin PROMTOOL=$promtool PYTORCH_PYTHON=$pytorch/bin/python "$python_tools/bin/python" -m pytest -q -n 2 --dist worksteal \
    -c "$root/pyproject.toml" "$root/tests" "$@" || status=$?
  return "$status"
}

# Reports go to files, so that one from a node that a test expects to die is not missed.
run_sanitized_tests() {
  local build=$build/sanitize status=0
  local reports=$build/reports
  rm -rf "$reports"
  mkdir -p "$reports"
  export TROUPE_CMAKE_ARGS="${TROUPE_CMAKE_ARGS:-} -DTROUPE_WERROR=OFF -DTROUPE_SANITIZE=ON -DCMAKE_BUILD_TYPE=Sanitize"
  export ASAN_OPTIONS="log_path='$reports/address':quarantine_size_mb=32"
  export UBSAN_OPTIONS="log_path='$reports/undefined':print_stacktrace=1"
  run_tests -m "not unsanitized" "$@" || status=$?
  [[ -z $(ls -A "$reports") ]] || die "the sanitizers have written reports in $reports"
  return "$status"
}
