# shellcheck shell=bash disable=SC2154,SC2034
# Installs system packages, libtorch, and the Python packages that only the tests use.

torch_version=2.14.1
oldest_torch_version=2.11.0
cuda_version=13.0.3 # What that version's wheel is linked against.
# NVRTC is later than the rest, since before 13.2.86 it could miscompile nested branches.
nvidia_wheels=("nvidia-cublas==13.1.1.3" "nvidia-cuda-nvrtc==13.5.79" "nvidia-cudnn-cu13==9.29.0.40")
wants_cuda=
build_packages=(g++ cmake ninja-build ccache libcaf-dev libboost1.81-dev libfmt-dev doctest-dev
  libtomlplusplus-dev libcli11-dev libhwy-dev libprotozero-dev nlohmann-json3-dev libxxhash-dev libssl-dev)

# Without apt nothing is installed, and whatever is missing is named when it is first needed.
need_packages() {
  have dpkg-query && have apt-get || return 0
  local package installed missing=()
  installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' "$@" 2>/dev/null || true)
  for package; do
    [[ $'\n'$installed$'\n' == *$'\n'"installed $package"$'\n'* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)) && ! { have sudo && sudo -v; }; then
    die "packages are missing; as root, run: apt-get install ${missing[*]}"
  fi
  locked "$cache/apt" install_packages "${missing[@]}"
}

install_packages() {
  local elevate=()
  ((EUID == 0)) || elevate=(sudo)
  step "updating the package lists" "${elevate[@]}" apt-get update
  step "installing $*" "${elevate[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y --no-install-recommends -o DPkg::Lock::Timeout=600 "$@"
}

make_venv() {
  need_packages python3 python3-venv ca-certificates
  have python3 || die "python3 is missing: install it"
  step "making a Python environment in $1" python3 -m venv "$1"
}

find_conda() {
  command -v micromamba || command -v mamba || command -v conda
}

install_libtorch_conda() {
  local conda
  conda=$(find_conda) || die "TROUPE_TORCH=conda needs micromamba, mamba or conda on the PATH"
  need_space "$cache" 2000 libtorch
  step "installing libtorch $torch_version from conda-forge in $1" \
    "$conda" create -y -q -p "$1" --override-channels -c conda-forge "libtorch=$torch_version=cpu_mkl*"
}

# The wheel's CPU library links against two of CUDA's, so those are needed even without a GPU.
install_libtorch_pypi() {
  need_space "$cache" 2500 libtorch
  make_venv "$1/installer"
  local pip=(env "TMPDIR=$1/installer" "$1/installer/bin/pip" install --no-cache-dir --no-compile --target "$1")
  step "installing libtorch $torch_version from PyPI in $1" "${pip[@]}" --no-deps "torch==$torch_version"
  step "installing the libraries that it links against" "${pip[@]}" "cuda-toolkit[cudart,cupti]==$cuda_version"
  rm -rf "$1/installer" "$1"/torch/lib/libtorch_cuda*.so
}

install_libtorch_cuda() {
  need_space "$cache" 10000 "libtorch with CUDA"
  make_venv "$1/installer"
  step "installing libtorch $torch_version and CUDA from PyPI in $1" env "TMPDIR=$1/installer" \
    "$1/installer/bin/pip" install --no-cache-dir --no-compile --target "$1" "torch==$torch_version"
  rm -rf "$1/installer"
}

# install_once FOLDER STAMP INSTALLER [ARGUMENT...]: a folder without its stamp was cut short or is out of date.
install_once() {
  [[ $(cat "$1/.installed" 2>/dev/null) != "$2" ]] || return 0
  rm -rf "$1"
  "$3" "$1" "${@:4}"
  printf '%s\n' "$2" >"$1/.installed"
}

# Sets torch_root, which is empty for a build without libtorch.
need_libtorch() {
  if [[ -n ${TORCH_ROOT:-} ]]; then
    torch_root=$(readlink -m "$TORCH_ROOT")
    return
  fi
  local source=${TROUPE_TORCH:-}
  if [[ -z $source ]]; then
    source=pypi
    if find_conda >/dev/null || [[ -e $cache/libtorch-conda-$torch_version/.installed ]]; then source=conda; fi
    if [[ -e $cache/libtorch-cuda-$torch_version/.installed ]]; then source=cuda; fi
  fi
  [[ $source =~ ^(conda|pypi|cuda|none)$ ]] || die "TROUPE_TORCH must be conda, pypi, cuda or none, not $source"
  torch_root=
  [[ $source != none ]] || return 0
  torch_root=$cache/libtorch-$source-$torch_version
  locked "$cache" install_once "$torch_root" "$torch_version" "install_libtorch_$source"
  [[ $source == conda ]] || torch_root+=/torch
}

# The arguments of a `troupe` command, and the settings of the configs and runs that they name.
command_text() {
  local argument file text=$*
  for argument; do
    for file in "$argument" "$argument/config.toml"; do
      # A resolved config also lists what is not used.
      [[ $file != *.toml || ! -f $file ]] || text+=$(grep -vE '^\s*#|^\[cuda\]|= (""|\[\])\s*$' "$file" || true)
    done
  done
  printf '%s\n' "${text,,}"
}

names_cuda_backend() {
  [[ $(command_text "$@") =~ backend[^[:alnum:]]+cuda ]]
}

# wants_libtorch ARGUMENT...: whether it has been chosen or installed, or this `troupe` command may need it:
# it names a GPU, the backend, or layers or plug-ins of the user's.
wants_libtorch() {
  [[ -z ${TROUPE_TORCH:-}${TORCH_ROOT:-} && ${1:-} != --version ]] || return 0
  ! compgen -G "$cache/libtorch-*-$torch_version/.installed" >/dev/null || return 0
  local text
  text=$(command_text "$@")
  [[ $text =~ backend[^[:alnum:]]+torch|custom|plugins ]] || { [[ $text == *cuda* ]] && ! names_cuda_backend "$@"; }
}

install_nvidia() {
  need_space "$cache" 3000 "NVIDIA's libraries"
  make_venv "$1/installer"
  step "installing CUDA $cuda_version and cuDNN from PyPI in $1" env "TMPDIR=$1/installer" \
    "$1/installer/bin/pip" install --no-cache-dir --no-compile --target "$1" \
    "cuda-toolkit[cccl,crt,cudart]==$cuda_version" "${nvidia_wheels[@]}"
  rm -rf "$1/installer"
}

# Sets nvidia_root, which is empty for a build without the CUDA backend. Unless TROUPE_CUDA says otherwise, it
# takes what is there, and installs nothing that `wants_cuda` does not ask for.
need_nvidia() {
  local source=${TROUPE_CUDA:-} wheels=$cache/nvidia-$cuda_version toolkit=/usr/local/cuda
  [[ $source =~ ^(pypi|none|)$ ]] || die "TROUPE_CUDA must be pypi or none, not $source"
  nvidia_root=
  if [[ -n ${NVIDIA_ROOT:-} ]]; then
    nvidia_root=$(readlink -m "$NVIDIA_ROOT")
  elif [[ -z $source && ! -e $wheels/.installed && -e $toolkit/lib64/libcublas.so.13 && -e $toolkit/include/cudnn.h ]]; then
    nvidia_root=$toolkit
  elif [[ $source == pypi || (-z $source && (-e $wheels/.installed || -n $wants_cuda)) ]]; then
    locked "$cache" install_once "$wheels" "$cuda_version ${nvidia_wheels[*]}" install_nvidia
    nvidia_root=$wheels/nvidia
  fi
}

# Only what compiling and linking need. It is the build for CUDA, so what is linked to it can use a GPU.
install_oldest_libtorch() {
  need_space "$cache" 2500 "libtorch $oldest_torch_version"
  need_packages unzip
  make_venv "$1/installer"
  step "fetching libtorch $oldest_torch_version from PyPI into $1" env "TMPDIR=$1/installer" \
    "$1/installer/bin/pip" download --no-cache-dir --no-deps -d "$1/installer" "torch==$oldest_torch_version"
  step "unpacking it" unzip -q "$1"/installer/torch-*.whl -d "$1" 'torch/include/*' \
    torch/lib/{libc10,libtorch_cpu,libtorch_cuda}.so
  rm -rf "$1/installer"
}

# Sets oldest_torch_root.
need_oldest_libtorch() {
  oldest_torch_root=$cache/libtorch-oldest/torch
  locked "$cache" install_once "$cache/libtorch-oldest" "$oldest_torch_version" install_oldest_libtorch
}

install_kit_python() {
  local conda
  conda=$(find_conda) || die "installing Python 3.12 needs micromamba, mamba or conda on the PATH"
  need_space "$cache" 8000 "PyTorch with CUDA"
  step "installing Python 3.12 from conda-forge in $1" \
    "$conda" create -y -q -p "$1" --override-channels -c conda-forge python=3.12 pip
  step "installing PyTorch $oldest_torch_version and CUDA from PyPI" \
    "$1/bin/python" -m pip install --no-cache-dir "torch==$oldest_torch_version"
}

# Sets kit_python, a folder with all that the GPU kit expects of a machine, and nothing else.
need_kit_python() {
  kit_python=$cache/python-kit
  locked "$cache" install_once "$kit_python" "$oldest_torch_version" install_kit_python
}

install_python_tools() {
  need_space "$cache" 2000 "the tests' Python packages"
  make_venv "$1"
  step "installing the tests' Python packages" "$1/bin/pip" install --no-cache-dir -r "$root/tests/requirements.txt"
}

# Sets python_tools.
need_python_tools() {
  python_tools=$cache/python-tools
  "$python_tools/bin/python" -c '' 2>/dev/null || rm -f "$python_tools/.installed"
  locked "$cache" install_once "$python_tools" "$(cksum <"$root/tests/requirements.txt")" install_python_tools
}

install_bench_venv() {
  need_space "$cache" "$3" "$4"
  make_venv "$1"
  step "installing $4" "$1/bin/pip" install --no-cache-dir -r "$2"
}

# need_bench_venv FOLDER REQUIREMENTS MEGABYTES CONTENTS
need_bench_venv() {
  locked "$cache" install_once "$1" "$(cksum <"$2")" install_bench_venv "${@:2}"
}

# Sets peer.
need_peer() {
  peer=$cache/python-peer
  need_bench_venv "$peer" "$root/tests/bench/requirements.txt" 8000 "Stable-Baselines3 and PyTorch"
}

install_older_peers() {
  need_space "$cache" 8000 "Sample Factory and PyTorch"
  make_venv "$1"
  step "installing Sample Factory" "$1/bin/pip" install --no-cache-dir -r "$root/tests/bench/older_peers.txt"
}

# Sets older_peers.
need_older_peers() {
  older_peers=$cache/python-older-peers
  locked "$cache" install_once "$older_peers" "$(cksum <"$root/tests/bench/older_peers.txt")" install_older_peers
}

install_pytorch() {
  need_space "$cache" 2000 PyTorch
  step "installing PyTorch $torch_version from conda-forge in $1" "$(find_conda)" create -y -q -p "$1" \
    --override-channels -c conda-forge "pytorch=$torch_version=cpu_mkl*" pip
  step "installing Gymnasium beside it" "$1/bin/python" -m pip install --no-cache-dir \
    "$(grep -o '^gymnasium.*' "$root/tests/requirements.txt" | sed 's/\[.*\]//')"
}

# Sets pytorch, a Python environment that has it. PyPI's brings CUDA, so conda-forge's comes first.
need_pytorch() {
  if find_conda >/dev/null; then
    pytorch=$cache/python-pytorch
    locked "$cache" install_once "$pytorch" "$torch_version" install_pytorch
  else
    need_peer
    pytorch=$peer
  fi
}

install_tasks() {
  make_venv "$1"
  step "installing the standard tasks" "$1/bin/pip" install --no-cache-dir -r "$root/tests/bench/tasks.txt"
}

install_robotics() {
  make_venv "$1"
  step "installing the robots' tasks" "$1/bin/pip" install --no-cache-dir -r "$root/tests/bench/robotics.txt"
}

# Sets tasks and robotics.
need_tasks() {
  tasks=$cache/python-tasks
  robotics=$cache/python-robotics
  locked "$cache" install_once "$robotics" "$(cksum <"$root/tests/bench/robotics.txt")" install_robotics
  locked "$cache" install_once "$tasks" "$(cksum <"$root/tests/bench/tasks.txt")" install_tasks
}

# Sets simulators.
need_simulators() {
  simulators=$cache/python-simulators
  need_bench_venv "$simulators" "$root/tests/bench/simulators.txt" 10000 "mjlab, EnvPool and PyTorch"
}

install_example_packages() {
  make_venv "$1"
  step "installing ${example_packages[*]}" "$1/bin/pip" install --no-cache-dir "${example_packages[@]}"
}

# need_example_python COMMAND ARGUMENT...: sets example_python if the command starts one of the examples
# that name Python packages, and no interpreter has been chosen.
need_example_python() {
  local argument needs folder
  [[ ${1:-} =~ ^(train|check|cluster|node)$ && -z ${TROUPE_PYTHON:-} && $* != *env.python=* ]] || return 0
  for argument; do
    [[ -f $argument && $(readlink -f "$argument") == "$root"/examples/*.toml ]] || continue
    needs=$(sed -n 's/^# Needs: pip install //p' "$argument" | tr -d '\r')
    [[ -n $needs ]] || continue
    read -ra example_packages <<<"$needs"
    folder=$cache/python-$(cksum <<<"$needs" | cut -d ' ' -f 1)
    locked "$cache" install_once "$folder" "$needs" install_example_packages
    example_python=$folder/bin/python
  done
}

# Unpacked and not installed, since Debian's package would start a Prometheus server.
install_promtool() {
  need_space "$1" 200 promtool
  (
    cd "$1" || exit
    apt-get download prometheus >/dev/null 2>&1 || {
      step "updating the package lists" apt-get update
      step "downloading promtool" apt-get download prometheus
    }
    dpkg-deb --fsys-tarfile prometheus_*.deb | tar -x --strip-components=3 ./usr/bin/promtool
    rm prometheus_*.deb
  )
}

# Sets promtool.
need_promtool() {
  promtool=$(command -v promtool) && return
  promtool=$cache/promtool/promtool
  locked "$cache" install_once "$cache/promtool" 1 install_promtool
}

install_operators_tools() {
  need_space "$cache" 600 "Helm and SeaweedFS"
  step "installing Helm and SeaweedFS from conda-forge in $1" \
    "$(find_conda)" create -y -q -p "$1" --override-channels -c conda-forge kubernetes-helm=4 seaweedfs=4
}

# Sets operators_tools, a folder of programs. Debian has neither, so without conda their tests are skipped.
need_operators_tools() {
  operators_tools=$cache/operators-tools/bin
  if find_conda >/dev/null; then locked "$cache" install_once "$cache/operators-tools" 1 install_operators_tools; fi
}
