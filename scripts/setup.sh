# shellcheck shell=bash
# Set-up steps that the other scripts share. A step is quick and silent when it has nothing to do,
# and else says on stderr what it does. None changes the working directory.

root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
base_python=${CELLRUN_BUILD_PYTHON:-/usr/bin/python3}

# scripts/test turns this on. Someone who only runs cellrun may have a compiler with other warnings.
warnings_are_errors=false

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

as_root() {
    if ((EUID == 0)); then
        "$@"
    else
        command -v sudo >/dev/null || die "as root, run: $*"
        sudo "$@"
    fi
}

need_packages() {
    if ! command -v dpkg-query >/dev/null; then
        return # not Debian: the build will name whatever it cannot find
    fi
    local installed package missing=()
    installed=$(dpkg-query -W -f '${db:Status-Status}:${Package}\n' "$@" 2>/dev/null || true)
    for package; do
        [[ $'\n'$installed$'\n' == *$'\n'installed:$package$'\n'* ]] || missing+=("$package")
    done
    ((${#missing[@]} > 0)) || return 0

    ((EUID == 0)) || command -v sudo >/dev/null || die "as root, run: apt-get install ${missing[*]}"
    say "installing Debian packages: ${missing[*]}"
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# need_unpacked PACKAGE PROGRAM: extracts one program of a Debian package into .tools, because
# installing the package would start a server.
need_unpacked() {
    [[ ! -x $root/.tools/${2##*/} ]] || return 0
    say "unpacking ${2##*/} from Debian's $1 into .tools"
    as_root apt-get update -qq
    (
        cd "$root/.tools" || exit
        apt-get download -qq "$1" 2>/dev/null
        dpkg-deb --fsys-tarfile "$1"_*.deb | tar -x --strip-components 3 "./$2"
        rm "$1"_*.deb
    )
}

need_build_tools() {
    need_packages ca-certificates cmake gcc libc6-dev make ninja-build pkg-config \
        libevent-dev libjansson-dev libsodium-dev libzmq3-dev libseccomp-dev libssl-dev \
        libarchive-dev libsqlite3-dev libwslay-dev libexpat1-dev zlib1g-dev python3-dev python3-venv
    # Debian 12 has no llhttp library, but one of Node's packages has the C sources.
    if ! pkg-config --exists libllhttp && [[ ! -f /usr/share/llhttp/llhttp.c ]]; then
        if [[ $(apt-cache search --names-only '^libllhttp-dev$' 2>/dev/null) ]]; then
            need_packages libllhttp-dev
        else
            need_packages node-llhttp
        fi
    fi
}

# need_venv DIRECTORY LOCK_FILE
need_venv() {
    local venv lock=$2
    venv=$(realpath --canonicalize-missing "$1")
    # The venv is made again if its Python has changed, or if it was moved: its scripts name its path.
    local origin="$base_python $venv"
    if [[ ! -x $venv/bin/python || $(cat "$venv/origin" 2>/dev/null) != "$origin" ]]; then
        say "making a venv in $venv"
        "$base_python" -m venv --clear "$venv"
        echo "$origin" >"$venv/origin"
    fi
    need_pins "$venv" "$lock" lock
}

# need_pins VENV LOCK_FILE STAMP: STAMP names the copy of LOCK_FILE that records the install in VENV.
need_pins() {
    if ! cmp -s "$2" "$1/$3"; then
        say "installing ${2#"$root"/} in $1"
        "$1/bin/python" -m pip install --quiet --disable-pip-version-check --no-deps -r "$2"
        cp "$2" "$1/$3"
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

# conda_create DIRECTORY PACKAGE...
conda_create() {
    micromamba create --yes --quiet --override-channels --channel conda-forge --prefix "$@"
}

own_node=$root/.tools/node/bin

# has_node MAJOR MINOR: whether the machine's Node is at least that version.
has_node() {
    local major minor
    IFS=v. read -r _ major minor _ < <(node --version)
    ((major > $1 || (major == $1 && minor >= $2)))
}

# need_node MAJOR MINOR: puts Node 22 in $own_node, unless the machine's will do. Debian 12 has 18.
need_node() {
    command -v npm >/dev/null || need_packages npm
    if has_node "$@" || [[ -x $own_node/node ]]; then
        return
    fi
    if command -v micromamba >/dev/null; then
        say "installing Node from conda-forge in ${own_node%/bin}"
        conda_create "${own_node%/bin}" 'nodejs>=22.19,<23'
    else
        need_node_modules "$root/requirements/node"
        mkdir -p "$own_node"
        ln -sf "$root/requirements/node/node_modules/.bin/node" "$own_node/node"
    fi
}

# is_configured DIRECTORY OPTIONS
is_configured() {
    [[ -f $1/CMakeCache.txt && $(cat "$1/options" 2>/dev/null) == "$2" ]] || return 1
    ! $warnings_are_errors || grep -q '^CELLRUN_WERROR:BOOL=ON' "$1/CMakeCache.txt"
}

# build DIRECTORY [CMAKE_OPTION...]: prints nothing unless it configures or fails.
build() {
    local directory=$1 log more=()
    shift
    local options="$base_python $*"
    if ! is_configured "$directory" "$options"; then
        say "building in $directory"
        [[ -f $directory/CMakeCache.txt ]] || more+=(-G Ninja)
        ! $warnings_are_errors || more+=(-DCELLRUN_WERROR=ON)
        cmake -S "$root" -B "$directory" "${more[@]}" --log-level=WARNING \
            -DPython3_EXECUTABLE="$base_python" "$@" >/dev/null
        echo "$options" >"$directory/options"
    fi
    log=$(cmake --build "$directory" --parallel "$(nproc)" 2>&1) || die "the build failed:"$'\n'"$log"
}

build_release() {
    build "$root/build" -DCMAKE_BUILD_TYPE=Release
}

# These links are how the binaries in a directory find their default Python and Node.
link_interpreters() {
    ln -sfn ../.venv "$1/venv"
    if has_node 20 0; then
        rm -f "$1/node"
    else
        ln -sfn "$own_node/node" "$1/node"
    fi
}

need_sandbox_tools() {
    need_packages bubblewrap slirp4netns e2fsprogs patchelf runc skopeo uidmap umoci
}

# Gives the Node from requirements/node an npm of its own, since Debian's works only with Debian's
# Node. The gateway looks for npm in the prefix of the real program, so that is copied there too.
need_own_npm() {
    [[ -L $root/build/node && ! -e $own_node/npm ]] || return 0
    say "installing npm in ${own_node%/bin}"
    cp --remove-destination "$(readlink -f "$own_node/node")" "$own_node/node"
    npm install --global --prefix "${own_node%/bin}" --loglevel=error --no-audit --no-fund npm@10.9.4
}

# The programs and the font that code in a sandbox expects. Sandboxes see the host's /usr.
need_sandbox_programs() {
    need_packages curl fonts-wqy-microhei git jq
    need_own_npm
}

need_sandbox_packages() {
    need_pins "$root/.venv" "$root/requirements/image.txt" image-lock
}

set_up_to_run() {
    need_build_tools
    need_venv "$root/.venv" "$root/requirements/run.txt"
    need_node 20 0
    build_release
    link_interpreters "$root/build"
}

tools=$root/.tools/venv

# The image of the tests and the benchmark. It has no apt sources, so nothing in it calls a mirror.
need_debian_image() {
    local archive=$root/.tools/debian.tar tree=$root/.tools/debian
    [[ ! -f $archive ]] || return 0
    need_packages debootstrap
    say "making a Debian image in $archive"
    as_root rm -rf --one-file-system "$tree"
    as_root debootstrap --variant=minbase \
        --include=ca-certificates,curl,gcc,git,libc6-dev,make,procps,python3-pip,python3-pytest \
        bookworm "$tree" >"$tree.log"
    as_root truncate --size 0 "$tree/etc/apt/sources.list"
    as_root tar --create --directory "$tree" --exclude='./var/cache/apt/*' \
        --exclude='./var/lib/apt/lists/*' --exclude='./usr/share/doc/*' \
        --exclude='./usr/share/locale/*' . >"$archive.partial"
    as_root rm -rf --one-file-system "$tree"
    mv "$archive.partial" "$archive"
}

set_up_to_measure() {
    set_up_to_run
    need_sandbox_tools
    need_sandbox_programs
    need_venv "$tools" "$root/requirements/test.txt"
    need_unpacked nginx usr/sbin/nginx
    need_debian_image
    need_packages r-cran-irkernel
    command -v javac >/dev/null || need_packages default-jdk-headless
    if [[ ! -d $root/.venv/share/jupyter/kernels/java ]]; then # so that scripts/run has Java too
        "$root/.venv/bin/python" -m pip install --quiet --disable-pip-version-check \
            --constraint "$root/requirements/test.txt" jjava
    fi
}
