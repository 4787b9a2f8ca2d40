# shellcheck shell=bash disable=SC2154
# Builds the Python package's wheels, and installs or tests them.

wheel_tools=(auditwheel==6.8.2 patchelf==0.19.3.0 wheel)
platform=manylinux_2_34_$(uname -m)
newest_python=3.14

# build_wheel PIP SOURCE FOLDER: its build folder lies beside the usual one, so ccache has all that that has compiled.
build_wheel() {
  local ccache=() folder=$build-package
  [[ $2 == "$root" ]] || folder=$build-torch-package
  if have ccache; then ccache=(-C cmake.define.CMAKE_CXX_COMPILER_LAUNCHER=ccache); fi
  step "building a wheel of $2" with_ccache env "CXX=${CXX:-c++}" "CMAKE_ARGS=${TROUPE_CMAKE_ARGS:-}" "CMAKE_BUILD_PARALLEL_LEVEL=$(build_jobs)" \
    "TORCH_ROOT=${torch_root:-}" "NVIDIA_ROOT=$nvidia_root" \
    "$1" wheel --no-deps -w "$3" -C "build-dir=$folder" "${ccache[@]}" "$2"
}

# install_package [FOLDER]: into that virtual environment, or else the active one, or else .venv.
install_package() {
  local into=${1:-${VIRTUAL_ENV:-${CONDA_PREFIX:-$root/.venv}}} wheels=$build-wheels
  need_packages "${build_packages[@]}" python3-dev
  need_nvidia
  [[ -e $into/bin/python ]] || make_venv "$into"
  [[ -e $into/bin/pip ]] || step "giving $into pip" "$into/bin/python" -m ensurepip --default-pip
  rm -rf "$wheels"
  build_wheel "$into/bin/pip" "$root" "$wheels"
  step "installing it" "$into/bin/pip" install --force-reinstall --no-deps "$wheels"/*.whl
  step "installing what it needs" "$into/bin/pip" install "$wheels"/*.whl
  [[ $into == "${VIRTUAL_ENV:-${CONDA_PREFIX:-}}" ]] || say "to use it: . $(printf %q "$into")/bin/activate"
}

install_wheel_tools() {
  make_venv "$1"
  step "installing auditwheel" "$1/bin/pip" install --no-cache-dir "${wheel_tools[@]}"
}

# portable_wheel SOURCE FOLDER LIBRARY...: those libraries come from other wheels.
portable_wheel() {
  local tools=$cache/python-wheels/bin work=$build-wheels
  rm -rf "$work"
  build_wheel "$tools/pip" "$1" "$work"
  step "unpacking it" "$tools/wheel" unpack -d "$work/unpacked" "$work"/*.whl
  step "loosening what it needs" env "PATH=$tools:$PATH" "$tools/python" "$root/deploy/build/loosen_wheel.py" "$work/unpacked"
  step "packing it again" "$tools/wheel" pack -d "$work" "$work"/unpacked/*
  local libraries=("${@:3}")
  step "tagging it $platform" env "PATH=$tools:$PATH" auditwheel repair --plat "$platform" --only-plat \
    "${libraries[@]/#/--exclude=}" -w "$2" "$work"/*.whl
}

# package_tests FOLDER PYTEST_ARGUMENT...: outside the checkout.
package_tests() {
  (cd "$1" && bin/python -m pytest -q -p no:cacheprovider "--confcutdir=$root/tests/package" -c /dev/null "${@:2}")
}

test_wheels() {
  local fresh tests=$root/tests/package conda wheel
  wheel=$(echo "$root"/dist/*.whl)
  fresh=$(mktemp -d)
  make_venv "$fresh/oldest"
  step "installing it" "$fresh/oldest/bin/pip" install "${wheel}[search]" pytest pygame-ce
  package_tests "$fresh/oldest" "$tests"
  if conda=$(find_conda); then
    step "installing Python $newest_python" "$conda" create -y -q -p "$fresh/newest" --override-channels -c conda-forge \
      "python=$newest_python" pip
    step "installing it there" "$fresh/newest/bin/python" -m pip install "$wheel" pytest
    package_tests "$fresh/newest" "$tests/test_algorithms.py" "$tests/test_open_policy.py"
  fi
  if [[ -n $torch_root ]]; then
    step "installing the backend for PyTorch" "$fresh/oldest/bin/pip" install "$root"/dist/torch/*.whl
    package_tests "$fresh/oldest" "$tests/test_torch.py"
  fi
  rm -rf "$fresh"
}

# make_wheels [--no-tests]: into dist/, and the libtorch backend's into dist/torch/.
make_wheels() {
  [[ ${1:---no-tests} == --no-tests ]] || die "usage: ./run wheel [--no-tests]"
  need_toolchain
  need_packages python3-dev
  locked "$cache" install_once "$cache/python-wheels" "${wheel_tools[*]}" install_wheel_tools
  rm -rf "$root/dist"
  portable_wheel "$root" "$root/dist" 'libcu*' 'libnvrtc*'
  [[ -z $torch_root ]] || portable_wheel "$root/deploy/python/torch_backend" "$root/dist/torch" \
    'libtorch*' 'libc10*' 'libfmt*' 'libhwy*' 'libtomlplusplus*' 'libxxhash*'
  (($#)) || { need_packages "${arm_tools[@]}" && test_wheels; }
  find "$root/dist" -name '*.whl' -exec du -h {} +
}
