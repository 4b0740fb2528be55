"""What the wheel's file holds, and what its programs load."""

import re
import zipfile
from pathlib import Path

import pytest

from harness.installs import ROOT, run

GLIBC = re.compile(r"(ld-linux.*|lib(c|dl|m|pthread|resolv|rt|util))\.so")


@pytest.fixture(scope="module")
def unpacked(wheel, scratch):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(scratch / "unpacked")
    return scratch / "unpacked"


def loaded_libraries(path):
    """Returns the paths of the libraries that a program loads, apart from glibc's."""
    path.chmod(0o755)
    paths = [Path(found).resolve() for found in re.findall(r"=> (\S+)", run("ldd", path))]
    return [path for path in paths if not GLIBC.match(path.name)]


def short_names(libraries):
    return sorted(re.match(r"lib([a-z_]+)", path.name)[1] for path in libraries)


def test_the_wheel_is_small_and_fits_every_python_on_old_systems(wheel):
    assert wheel.stat().st_size < 15_000_000
    assert "-cp310-abi3-manylinux_2_28_" in wheel.name
    report = " ".join(run(ROOT / "build-wheel/python/bin/auditwheel", "show", wheel).split())
    assert int(re.search(r'following platform tag: "manylinux_2_(\d+)_', report)[1]) <= 28


def test_the_programs_load_nothing_of_the_host_but_glibc(unpacked):
    files = [path for path in unpacked.rglob("*") if path.is_file()]
    binaries = [path for path in files if path.read_bytes().startswith(b"\x7fELF")]
    assert {"cellrun", "cellrun-gateway", "bwrap", "slirp4netns"} <= {p.name for p in binaries}
    for binary in binaries:
        for library in loaded_libraries(binary):
            assert library.parent == unpacked / "cellrun/bin/lib", binary
        for search_path in re.findall(r"PATH\).*\[(.*)\]", run("readelf", "--dynamic", binary)):
            assert all(entry.startswith("$ORIGIN") for entry in search_path.split(":")), binary


def test_the_server_loads_none_of_the_gateways_libraries(unpacked):
    libraries = loaded_libraries(unpacked / "cellrun/bin/cellrun")
    assert short_names(libraries) == ["event_core", "jansson", "sodium"]


def test_the_python_kernel_exports_no_symbol_of_a_library(unpacked):
    module = unpacked / "cellrun/bin/python/cellrun_kernel/_native.abi3.so"
    symbols = run("nm", "--dynamic", "--defined-only", "--format=just-symbols", module)
    assert symbols.split() == ["PyInit__native"]


def test_every_bundled_library_and_program_has_its_licence(unpacked):
    (licences,) = unpacked.glob("*.dist-info/licenses/bundled")
    packages = {"crypto": "openssl", "ssl": "openssl", "pcre": "pcre2", "jansson": "jansson"}
    packages |= {"event_core": "libevent", "event_openssl": "libevent"}
    packages |= {"bz": "bzip2", "zstd": "zstd"}
    names = short_names((unpacked / "cellrun/bin/lib").iterdir())
    needed = {packages.get(name, f"lib{name}") for name in names}
    needed |= {"bubblewrap", "slirp4netns", "libslirp", "zeromq3", "llhttp", "wslay", "zlib", "gcc"}
    needed |= {"libarchive"}
    assert {path.name for path in licences.glob("*/") if any(path.iterdir())} == needed


def test_openssl_reads_its_configuration_from_nowhere_that_a_user_could_write(unpacked):
    (library,) = unpacked.glob("cellrun/bin/lib/libcrypto*")
    assert b'OPENSSLDIR: "/nonexistent/ssl"' in library.read_bytes()
