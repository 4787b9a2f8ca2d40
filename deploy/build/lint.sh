# shellcheck shell=bash disable=SC2154
# The formatters and linters. Their versions are pinned, since their verdicts change between releases.

clang_format=clang-format-19
# Earlier versions also analyse the system's headers, which takes three times as long.
clang_tidy=clang-tidy-22

sources() {
  find core algorithms actors net deploy examples tests -path tests/released -prune -o -name "$1" -print 2>/dev/null | sort || true
}

need_linters() {
  need_packages "$clang_format" "$clang_tidy" "${clang_tidy/tidy/tools}" shellcheck libx11-dev
  need_python_tools
  cd "$root" || exit
}

format_sources() {
  need_linters
  sources '*.[ch]pp' | xargs "$clang_format" -i
  "$python_tools/bin/ruff" check --quiet --select I --fix .
  "$python_tools/bin/ruff" format --quiet .
}

lint_sources() {
  need_linters
  say "checking includes"
  "$python_tools/bin/python" deploy/build/check_includes.py .
  say "clang-format"
  sources '*.[ch]pp' | xargs "$clang_format" --dry-run --Werror
  say "ruff, mypy and shellcheck"
  "$python_tools/bin/ruff" check .
  "$python_tools/bin/ruff" format --check .
  "$python_tools/bin/mypy"
  shellcheck -x run .ci/run deploy/build/*.sh deploy/operations/slurm/*.sbatch

  # clang cannot read the headers that g++ precompiles, so it gets a configuration without them. The
  # build judges compiler warnings; clang has some about g++'s own library.
  need_toolchain
  check_oldest_libtorch
  need_python_arguments
  TROUPE_CMAKE_ARGS="${TROUPE_CMAKE_ARGS:-} -DTROUPE_WERROR=OFF" configure "$build/lint" -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON -DTROUPE_UNITY=OFF "${python_arguments[@]}"
  say "clang-tidy"
  sources '*.cpp' | xargs "$python_tools/bin/python" deploy/build/tidy.py "$clang_tidy" "$build/lint" "$cache/tidy" "$(build_jobs)"
}
