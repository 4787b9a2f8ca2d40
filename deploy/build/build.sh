# shellcheck shell=bash disable=SC2154
# Configures and builds.

# configure FOLDER [CMAKE_ARGUMENT...]: does nothing if the folder was configured the same way.
configure() {
  local arguments=(-S "$root" -B "$1" -G Ninja "-DTORCH_ROOT=$torch_root" "-DNVIDIA_ROOT=$nvidia_root" "${@:2}") extra
  if have ccache; then arguments+=(-DCMAKE_CXX_COMPILER_LAUNCHER=ccache); fi
  read -ra extra <<<"${TROUPE_CMAKE_ARGS:-}"
  arguments+=("${extra[@]}")
  [[ ! -e $1/build.ninja || $(cat "$1/.configured" 2>/dev/null) != "${arguments[*]}" ]] || return 0
  need_space "$1" 1500 "the build"
  # The headers of another libtorch appear under the same paths, with older dates.
  rm -rf "$1/.configured" "$1/CMakeCache.txt" "$1/CMakeFiles"
  step "configuring $1" cmake "${arguments[@]}"
  printf '%s\n' "${arguments[*]}" >"$1/.configured"
}

need_toolchain() {
  local tool
  need_packages "${build_packages[@]}"
  for tool in cmake ninja; do have "$tool" || die "$tool is missing: install it"; done
  need_libtorch
  need_nvidia
}

# As many compilers as there are cores, if each can have 2 GB.
build_jobs() {
  local cores memory
  cores=$(nproc)
  memory=$(awk '/^MemAvailable/ { print int($2 / 2000000) }' /proc/meminfo)
  echo "${TROUPE_JOBS:-$((memory < 1 ? 1 : memory < cores ? memory : cores))}"
}

# Passes ninja's output on, and shows how far it is: on a terminal as one line, elsewhere in tenths.
show_progress() {
  local line shown=-1
  while IFS= read -r line; do
    printf '%s\n' "$line"
    [[ $line =~ ^\[([0-9]+)/([0-9]+)\]\ (Building|Linking) ]] || continue
    local tenth=$((10 * BASH_REMATCH[1] / BASH_REMATCH[2]))
    if [[ -t 2 ]]; then
      printf '\r\033[Krun: building %s/%s' "${BASH_REMATCH[1]}" "${BASH_REMATCH[2]}" >&2
    elif ((tenth > shown)); then
      say "building ${BASH_REMATCH[1]}/${BASH_REMATCH[2]}"
    fi
    shown=$tenth
  done
  if [[ -t 2 ]] && ((shown >= 0)); then printf '\r\033[K' >&2; fi
}

# What ccache needs to work with precompiled headers, and across checkouts.
with_ccache() {
  CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime CCACHE_BASEDIR=$root "$@"
}

build_configured() {
  local output
  output=$(NINJA_STATUS='[%f/%t] ' with_ccache ninja -C "$build" -j "$(build_jobs)" "$@" </dev/null 2>&1 | show_progress) ||
    explain_failure "the build" "$output"
}

configure_and_build() {
  configure "$build"
  build_configured "$@"
}

# Sets python_arguments, which have CMake define the extension module for the tests' interpreter.
need_python_arguments() {
  need_packages python3-dev
  python_arguments=(-DTROUPE_PYTHON_PACKAGE=ON "-DPython_EXECUTABLE=$python_tools/bin/python")
}

# It adds to the folder's configuration, so that nothing else is built again.
build_python_module() {
  need_python_arguments
  step "configuring the Python module" cmake -S "$root" -B "$build" "${python_arguments[@]}"
  build_configured troupe_python
}

build_targets() {
  need_toolchain
  locked "$build" configure_and_build "$@"
}
