# shellcheck shell=bash
# The steps that the other scripts share. Each is quick when it has nothing to do, says so on
# stderr when it has, and leaves the working directory alone.

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
base_python=${CELLRUN_BUILD_PYTHON:-/usr/bin/python3}

say() {
    echo "cellrun: $*" >&2
}

die() {
    say "$@"
    exit 1
}

# Runs a command while no other script of this checkout is setting up.
exclusively() {
    (
        flock 9
        "$@" 9<&- >&2
    ) 9<"$root/scripts/setup.sh"
}

need_packages() {
    if ! command -v dpkg-query >/dev/null; then
        return # not Debian: the build will name whatever it cannot find
    fi
    local installed package missing=() sudo=()
    installed=$(dpkg-query -W -f '${db:Status-Status}:${Package}\n' "$@" 2>/dev/null || true)
    for package; do
        [[ $'\n'$installed$'\n' == *$'\n'installed:$package$'\n'* ]] || missing+=("$package")
    done
    ((${#missing[@]} > 0)) || return 0

    if ((EUID != 0)); then
        command -v sudo >/dev/null || die "as root, run: apt-get install ${missing[*]}"
        sudo=(sudo)
    fi
    say "installing Debian packages: ${missing[*]}"
    "${sudo[@]}" apt-get update -qq
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

need_build_tools() {
    need_packages ca-certificates cmake gcc libc6-dev make ninja-build pkg-config \
        libevent-dev libjansson-dev libsodium-dev libzmq3-dev \
        libexpat1-dev zlib1g-dev python3-dev python3-venv
}

# need_venv DIRECTORY LOCK_FILE
need_venv() {
    local venv=$1 lock=$2
    # A venv serves one Python, and its scripts hold its own path.
    local origin="$base_python $venv"
    if [[ ! -x $venv/bin/python || $(cat "$venv/origin" 2>/dev/null) != "$origin" ]]; then
        say "making a venv in $venv"
        "$base_python" -m venv --clear "$venv"
        echo "$origin" >"$venv/origin"
    fi
    if ! cmp -s "$lock" "$venv/lock"; then
        say "installing ${lock#"$root"/} there"
        "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-deps -r "$lock"
        cp "$lock" "$venv/lock"
    fi
}

# need_node_modules DIRECTORY
need_node_modules() {
    if ! cmp -s "$1/package-lock.json" "$1/node_modules/.lock"; then
        say "installing the npm packages of ${1#"$root"/}"
        (cd "$1" && npm ci --loglevel=error --no-audit --no-fund)
        cp "$1/package-lock.json" "$1/node_modules/.lock"
    fi
}

# need_node MAJOR MINOR: installs the locked Node, unless the machine's is at least that version.
need_node() {
    command -v npm >/dev/null || need_packages npm
    local major minor
    IFS=. read -r major minor _ < <(node -p process.versions.node)
    ((major > $1 || (major == $1 && minor >= $2))) || need_node_modules "$root/requirements/node"
}

prefer_locked_node() {
    export PATH=$root/requirements/node/node_modules/.bin:$PATH
}

# build DIRECTORY [CMAKE_OPTION...]: prints nothing unless it configures or fails.
build() {
    local directory=$1 log generator=()
    shift
    local options="$base_python $*"
    if [[ ! -f $directory/CMakeCache.txt || $(cat "$directory/options" 2>/dev/null) != "$options" ]]; then
        say "building in $directory"
        [[ -f $directory/CMakeCache.txt ]] || generator=(-G Ninja)
        cmake -S "$root" -B "$directory" "${generator[@]}" --log-level=WARNING \
            -DPython3_EXECUTABLE="$base_python" "$@" >/dev/null
        echo "$options" >"$directory/options"
    fi
    log=$(cmake --build "$directory" --parallel "$(nproc)" 2>&1) || die "the build failed:"$'\n'"$log"
}

build_release() {
    build "$root/build" -DCMAKE_BUILD_TYPE=Release
}

set_up_to_run() {
    need_build_tools
    need_venv "$root/.venv" "$root/requirements/run.txt"
    build_release
    # This link is how the binaries find their default Python.
    ln -sfn ../.venv "$root/build/venv"
}

tools=$root/.tools/venv

set_up_to_measure() {
    set_up_to_run
    need_venv "$tools" "$root/requirements/test.txt"
}
