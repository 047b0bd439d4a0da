# shellcheck shell=bash disable=SC2034  # The variables are for the scripts that source this.
# What the other scripts share. Source it; it leaves them in the project's top directory.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

build_packages=(g++ cmake ninja-build pkg-config libuv1-dev libspdlog-dev libhwy-dev libcli11-dev
  nlohmann-json3-dev libssl-dev libpmix-dev)
test_packages=("${build_packages[@]}" catch2 git python3)
peer_packages=(libopenmpi-dev openmpi-bin libmpich-dev mpich libgloo-dev)
clang_packages=(clang-19 libclang-rt-19-dev)
lint_packages=("${test_packages[@]}" "${peer_packages[@]}" "${clang_packages[@]}"
  clang-format-19 clang-tidy-19 shellcheck flake8 mypy python3-matplotlib)

# For builds that are checked and not timed. Compiling files in batches parses each header once.
quick_build=(-DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=16
  "-DCMAKE_CXX_FLAGS_RELEASE=-O1 -g1")

# Installs those of the given Debian packages that are missing.
install_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "This is not Debian or Ubuntu; assuming that these are installed: $*" >&2
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    # shellcheck disable=SC2016  # The format is dpkg's to expand.
    dpkg-query --show --showformat '${db:Status-Status}\n' "$package" 2>/dev/null |
      grep -qx installed || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  echo "Installing ${missing[*]}" >&2
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# configure DIRECTORY [CMAKE ARGUMENTS]. A directory that exists keeps its generator.
configure() {
  local directory=$1 generator=()
  shift
  if [[ ! -e $directory/CMakeCache.txt ]] && command -v ninja >/dev/null; then
    generator=(-G Ninja)
  fi
  cmake -S . -B "$directory" "${generator[@]}" --log-level=WARNING "$@"
}

# build DIRECTORY [TARGETS]
build() {
  local directory=$1
  shift
  cmake --build "$directory" --parallel "$(nproc)" ${1:+--target} "$@"
}

# configure_clang DIRECTORY [CMAKE ARGUMENTS]: the tests and the fuzzers, under ASan and UBSan.
configure_clang() {
  configure "$1" "${quick_build[@]}" -DCMAKE_CXX_COMPILER=clang++-19 \
    -DUVCOLL_BUILD_FUZZERS=ON -DUVCOLL_SANITIZE=address,undefined "${@:2}"
}

# run_tests DIRECTORY [CTEST ARGUMENTS]. Most tests mostly wait, so more run than there are cores.
run_tests() {
  ctest --test-dir "$1" --parallel "$(($(nproc) + 1))" --output-on-failure --no-tests=error "${@:2}"
}
