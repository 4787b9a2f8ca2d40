# shellcheck shell=bash disable=SC2154
# Builds the fuzz targets with sanitizers, in a folder of their own, and runs them.

fuzz_flags="-O1 -gline-tables-only -D_GLIBCXX_ASSERTIONS -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all"
fuzz_megabytes=4096
atheris_version=3.0.0

configure_and_build_fuzzer() {
  local build=$build/fuzz
  TROUPE_CMAKE_ARGS="${TROUPE_CMAKE_ARGS:-} -DTROUPE_WERROR=OFF" configure "$build" \
    -DCMAKE_CXX_COMPILER=clang++-19 -DCMAKE_BUILD_TYPE=Fuzz "-DCMAKE_CXX_FLAGS=$fuzz_flags"
  build_configured troupe_fuzz
}

install_atheris() {
  step "installing Atheris in $1" "$python_tools/bin/pip" install --no-cache-dir --target "$1" "atheris==$atheris_version"
}

native_fuzzer() {
  UBSAN_OPTIONS=print_stacktrace=1 "$build/fuzz/bin/troupe_fuzz" "$@"
}

python_fuzzer() {
  PYTHONPATH=$cache/atheris:$root/deploy/python "$python_tools/bin/python" "$root/tests/fuzz/fuzz_tables.py" "$@"
}

# fuzz_one FUZZER NAME SECONDS: the corpus stays, so the next run goes on from it.
fuzz_one() {
  local folder=$build/fuzz/$2 status=0 inputs
  mkdir -p "$folder/corpus"
  "$1" "--target=$2" "--seeds=$folder/corpus" \
    "$folder/corpus" "-max_total_time=$3" -max_len=32768 -len_control=20 -mutate_depth=3 -timeout=300 "-rss_limit_mb=$fuzz_megabytes" \
    -print_final_stats=1 "-artifact_prefix=$folder/" </dev/null >"$folder/log" 2>&1 || status=$?
  inputs=$(sed -n 's/^stat::number_of_executed_units: *//p' "$folder/log")
  printf '%-12s %10s inputs  ' "$2" "${inputs:-0}"
  if ((status == 0)); then echo "no fault"; else echo "FAULT: see $folder/log"; fi
  return "$status"
}

# fuzz_parsers [--seconds N] [NAME...]
fuzz_parsers() {
  local seconds=60 names=() known=() listed fuzzer name failed=0
  local -A fuzzer_of
  while (($#)); do
    if [[ $1 == --seconds ]]; then
      [[ ${2:-} =~ ^[1-9][0-9]*$ ]] || die "--seconds needs a whole number above 0"
      seconds=$2
      shift
    else
      names+=("$1")
    fi
    shift
  done
  need_packages clang-19 libclang-rt-19-dev llvm-19
  need_toolchain
  locked "$build/fuzz" configure_and_build_fuzzer
  need_python_tools
  locked "$cache" install_once "$cache/atheris" "$atheris_version" install_atheris
  for fuzzer in native_fuzzer python_fuzzer; do
    listed=$("$fuzzer" --list) || die "the ${fuzzer/_/ } does not start"
    for name in $listed; do
      known+=("$name")
      fuzzer_of[$name]=$fuzzer
    done
  done
  ((${#names[@]})) || names=("${known[@]}")
  for name in "${names[@]}"; do
    [[ " ${known[*]} " == *" $name "* ]] || die "there is no fuzz target $name; there are: ${known[*]}"
  done
  for name in "${names[@]}"; do fuzz_one "${fuzzer_of[$name]}" "$name" "$seconds" || failed=1; done
  return "$failed"
}
