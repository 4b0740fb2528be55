"""`cellrun images`: its sources, what it refuses, and hostile archives."""

import gzip
import lzma
import os
import signal
import sqlite3
import subprocess
import tarfile

import pytest

from harness.images import (
    directory,
    entry,
    images,
    import_image,
    import_tar,
    make_tar,
    push,
    running_registry,
    stored_names,
    symlink,
    write_oci_layout,
)
from harness.waiting import wait_until

FIRST_ID = 0x70000000


def only_root(state_dir):
    [layer] = stored_names(state_dir, "layers")
    return state_dir / "images/layers" / layer / "root"


def files_in(root):
    return sorted(str(path.relative_to(root)) for path in root.rglob("*") if not path.is_dir())


def assert_is_empty(build, state_dir):
    assert (stored_names(state_dir, "layers"), stored_names(state_dir, "tmp")) == ([], [])
    assert images(build, state_dir, "list").stdout == ""


def test_an_image_is_listed_replaced_and_removed(build, state_dir):
    assert images(build, state_dir, "list").stdout == ""
    assert not state_dir.exists()
    import_tar(build, state_dir, "team/app:1", [entry("old")])
    import_tar(build, state_dir, " Team/App:1 ", [entry("new", bytes(3_000_000))])
    assert images(build, state_dir).stdout.split()[:3] == ["Team/App:1", "4", "MB"]
    assert files_in(only_root(state_dir)) == ["new"]
    assert (state_dir / "images").stat().st_mode & 0o777 == 0o700

    assert images(build, state_dir, "remove", "team/app:1").returncode == 0
    assert_is_empty(build, state_dir)
    assert "there is no image team/app:1" in images(build, state_dir, "remove", "team/app:1").stderr


@pytest.mark.parametrize("compress", [bytes, gzip.compress, lzma.compress])
def test_an_archive_keeps_its_owners_modes_and_links(build, state_dir, tmp_path, compress):
    members = [
        entry("./usr/bin/tool", b"text", mode=0o4750, uid=7, gid=8),
        entry(
            "usr/bin/same",
            type=tarfile.LNKTYPE,
            linkname="./usr/bin/tool",
            mode=0o4750,
            uid=7,
            gid=8,
        ),
        symlink("bin", "usr/bin"),
        entry("bin/größe 1", uid=10**6),
    ]
    (tmp_path / "my root").write_bytes(compress(make_tar(members)))
    import_image(build, state_dir, "app", tmp_path / "my root")
    programs = only_root(state_dir) / "usr/bin"
    tool = (programs / "tool").stat()
    assert (tool.st_mode & 0o7777, tool.st_uid, tool.st_gid) == (0o4750, FIRST_ID + 7, FIRST_ID + 8)
    assert tool.st_nlink == 2
    assert (programs / "größe 1").stat().st_uid == FIRST_ID + 65534


def test_a_directory_is_copied(build, state_dir, tmp_path):
    (tmp_path / "root/etc").mkdir(parents=True)
    (tmp_path / "root/etc/name").write_text("text")
    import_image(build, state_dir, "app", "root/", cwd=tmp_path)
    assert (only_root(state_dir) / "etc/name").read_text() == "text"


LAYERS = [
    [
        entry("kept"),
        entry("gone"),
        entry("emptied/old"),
        entry("was-directory/file"),
        entry("was-file"),
    ],
    [
        entry(".wh.gone"),
        entry("emptied/new"),
        entry("emptied/.wh..wh..opq"),
        entry("was-directory"),
        directory("was-file"),
        entry("was-file/inner"),
    ],
]


def test_layers_combine_as_they_do_for_umoci(build, state_dir, tmp_path):
    layout = write_oci_layout(tmp_path / "layout", LAYERS)
    subprocess.run(
        ["skopeo", "copy", "-q", f"oci:{layout}", f"oci:{tmp_path}/tagged:a"], check=True
    )
    subprocess.run(
        ["umoci", "raw", "unpack", "--image", "tagged:a", "unpacked"], cwd=tmp_path, check=True
    )
    import_image(build, state_dir, "app", f"oci:{layout}")
    expected = ["emptied/new", "kept", "was-directory", "was-file/inner"]
    assert files_in(only_root(state_dir)) == files_in(tmp_path / "unpacked") == expected


def test_a_pull_shows_its_progress(build, state_dir, tmp_path):
    with running_registry(tmp_path / "registry") as registry:
        missing = images(build, state_dir, "pull", f"{registry}/app:2")
        assert (missing.returncode, "manifest unknown" in missing.stderr) == (1, True)
        assert_is_empty(build, state_dir)

        push(write_oci_layout(tmp_path / "layout", LAYERS), f"{registry}/app:1")
        done = images(build, state_dir, "pull", f"{registry}/app:1")
    assert "Copying blob" in done.stderr
    assert "Unpacking layer 2 of 2" in done.stderr
    assert images(build, state_dir, "list").stdout.split()[0] == f"{registry}/app:1"


HOSTILE = {
    "parent": lambda outside: [entry("../" * 20 + f"{outside}/victim", b"changed")],
    "absolute": lambda outside: [entry(f"{outside}/victim", b"changed")],
    "through a link": lambda outside: [symlink("out", outside), entry("out/victim", b"changed")],
    "over a link": lambda outside: [symlink("out", outside / "victim"), entry("out", b"changed")],
    "relative link": lambda outside: [symlink("up", "../" * 20), entry(f"up{outside}/new")],
    "hard link": lambda outside: [
        entry("same", type=tarfile.LNKTYPE, linkname=f"{outside}/victim"),
        entry("same", b"changed"),
    ],
    "mode through a link": lambda outside: [symlink("out", outside), directory("out/", mode=0o777)],
    "whiteout through a link": lambda outside: [symlink("out", outside), entry("out/.wh.victim")],
    "opaque through a link": lambda outside: [symlink("out", outside), entry("out/.wh..wh..opq")],
    "whiteout of the parent": lambda outside: [entry(".wh..."), entry("../.wh.root")],
    "device": lambda outside: [entry("disk", type=tarfile.BLKTYPE, devmajor=8, mode=0o666)],
}


@pytest.mark.parametrize("case", HOSTILE)
@pytest.mark.parametrize("is_layer", [False, True], ids=["root", "layer"])
def test_a_hostile_archive_reaches_nothing_outside(
    build, state_dir, tmp_path_factory, case, is_layer
):
    outside = state_dir.with_name("outside")
    state_dir.parent.chmod(0o755)
    outside.mkdir()
    (outside / "victim").write_text("original")
    for path in (outside, outside / "victim"):
        os.chown(path, FIRST_ID, FIRST_ID)  # so that permissions alone would not protect them

    def describe():
        return [(path, path.stat()[:7]) for path in (outside, *outside.iterdir())]

    before = describe()
    source = tmp_path_factory.mktemp("hostile") / "source"
    members = HOSTILE[case](outside)
    if is_layer:
        write_oci_layout(source, [members[:1], members[1:]])
    else:
        source.write_bytes(make_tar(members))
    done = images(build, state_dir, "import", "app", source)
    assert done.returncode == 0 or "cannot unpack" in done.stderr, done.stderr
    assert (describe(), (outside / "victim").read_text()) == (before, "original")
    assert not any(path.is_block_device() for path in state_dir.rglob("disk"))


@pytest.mark.parametrize(
    "members",
    [[entry("large", bytes(3 << 20))], [entry(f"empty-{number}") for number in range(600)]],
    ids=["one file", "many files"],
)
def test_expansion_past_the_limit_is_refused(build, state_dir, tmp_path, members):
    (tmp_path / "bomb").write_bytes(gzip.compress(make_tar(members)))
    done = images(build, state_dir, "import", "app", tmp_path / "bomb", "--max-image-mb=2")
    assert (done.returncode, "past the limit of 2 MiB" in done.stderr) == (1, True)
    assert_is_empty(build, state_dir)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"not an archive" * 100, "cannot read it as a tar archive"),
        (b"", "has no files|cannot read it as a tar archive"),
        (make_tar([entry("cut", bytes(9000))])[:5000], "cannot unpack /cut"),
        (make_tar([entry("manifest.json", b"[]")]), "import docker-archive:"),
    ],
    ids=["text", "empty", "truncated", "docker save"],
)
def test_a_bad_source_is_refused_with_its_cause(build, state_dir, tmp_path, content, cause):
    (tmp_path / "source").write_bytes(content)
    done = images(build, state_dir, "import", "app", tmp_path / "source")
    assert done.returncode == 1
    assert any(part in done.stderr for part in cause.split("|")), done.stderr
    assert_is_empty(build, state_dir)


@pytest.mark.parametrize("name", ["", "../up", "a b", "oci:/etc", "dir:.", "名前"])
def test_a_bad_name_is_refused(build, state_dir, name):
    done = images(build, state_dir, "pull", name)
    assert (done.returncode, "is not an image's name" in done.stderr) == (2, True)


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_import_leaves_nothing(build, state_dir, signal_number):
    command = [
        build / "cellrun",
        "images",
        f"--state-dir={state_dir}",
        "import",
        "app",
        "/dev/stdin",
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as importer:
        importer.stdin.write(make_tar([entry("first"), entry("second", bytes(2 << 20))])[: 1 << 20])
        importer.stdin.flush()
        wait_until(lambda: list(state_dir.glob("images/tmp/*/*/root/first")), "a file is unpacked")
        importer.send_signal(signal_number)
        importer.wait()
        wait_until(lambda: not stored_names(state_dir, "tmp"), "the partial image is removed")
    assert_is_empty(build, state_dir)


def test_a_newer_store_is_refused_and_left_alone(build, small_state):
    records = small_state / "images/records.db"
    database = sqlite3.connect(records)
    database.execute("PRAGMA user_version = 99")
    database.close()
    before = records.read_bytes()
    done = images(build, small_state, "prune")
    assert (done.returncode, "has the format version 99" in done.stderr) == (1, True)
    assert (records.read_bytes(), len(stored_names(small_state, "layers"))) == (before, 1)
