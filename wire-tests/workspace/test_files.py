"""Tests the workspace's file API: reading, writing, listing, moving and removing."""

import contextlib
import gzip
import io
import json
import os
import random
import socket
import subprocess
import tempfile
import urllib.request
from datetime import datetime, timezone
from pathlib import Path
from urllib.parse import quote

import psutil
import pytest
from e2b import FileNotFoundException, FileType, InvalidArgumentException, SandboxException

from harness.prerequisites import require

OCTET_STREAM = {"Content-Type": "application/octet-stream"}
MULTIPART = {"Content-Type": "multipart/form-data; boundary=b"}
NAMES = [
    "a b+c",
    'q"uo"te',
    "back\\slash\\",
    "100%25 %20",
    "日本語😀",
    "new\nline\r\t",
    "-a&b=c;?#",
    "x" * 255,
]


def multipart_body(*parts, end=b"--b--\r\n"):
    """Returns a multipart/form-data body with one file for each (name, data) pair."""
    head = '--b\r\nContent-Disposition: form-data; name="file"; filename="{}"\r\n\r\n'
    return b"".join(head.format(name).encode() + data + b"\r\n" for name, data in parts) + end


@pytest.mark.parametrize("size", [0, 1, 65536, 65537, 5_000_000])
@pytest.mark.parametrize(
    "upload_options", [{}, {"use_octet_stream": True}, {"gzip": True}], ids=str
)
def test_binary_contents_are_preserved(files, directory, size, upload_options):
    data = random.Random(size).randbytes(size)
    written = files.write(f"{directory}/new/dir/f", data, **upload_options)
    assert (written.name, written.path) == ("f", f"{directory}/new/dir/f")
    assert (directory / "new/dir/f").read_bytes() == data
    assert files.read(written.path, format="bytes") == data
    assert b"".join(files.read(written.path, format="stream")) == data


def test_text_streams_and_proc_files_are_transferred(files, directory):
    files.write(f"{directory}/t", "é\r\n😀")
    files.write(f"{directory}/s", io.BytesIO(b"streamed"))
    assert [files.read(f"{directory}/{name}") for name in "ts"] == ["é\r\n😀", "streamed"]
    assert "MemTotal" in files.read("/proc/meminfo")


def test_unusual_file_names_are_preserved(files, directory):
    files.write_files([{"path": f"{directory}/many/{name}", "data": name} for name in NAMES])
    for name in NAMES:
        files.write(f"{directory}/one/{name}", name)
    for subdirectory in ("many", "one"):
        entries = files.list(f"{directory}/{subdirectory}")
        assert [entry.name for entry in entries] == sorted(NAMES, key=str.encode)
        assert all(files.read(entry.path) == entry.name for entry in entries)


def test_a_name_that_is_not_utf8_can_be_used_and_does_not_break_a_listing(
    workspace, files, directory
):
    url = f"/files?path={directory}/%FF"
    assert workspace.call("POST", url, b"x", OCTET_STREAM).status == 200
    assert (os.listdir(bytes(directory)), workspace.call("GET", url).text) == ([b"\xff"], "x")
    assert [entry.name for entry in files.list(str(directory))] == ["\ufffd"]


@pytest.mark.parametrize("path", ["{0}/f", "~/{0}/f", "./{0}//x/../f"])
def test_relative_paths_start_from_the_home(files, directory, path):
    assert files.write(path.format(directory.name), "x").path == f"{directory}/f"


def test_file_info_reports_type_mode_owner_time_and_metadata(files, directory):
    files.write(f"{directory}/f", "four", metadata={"Colour": "teal"})
    os.utime(directory / "f", (0, 86400.25))
    (directory / "link").symlink_to("f")
    (directory / "dangling").symlink_to("nowhere")
    os.mkfifo(directory / "fifo")

    entry = files.get_info(f"{directory}/f")
    assert (entry.type, entry.size, entry.mode, entry.permissions) == (
        FileType.FILE,
        4,
        0o644,
        "-rw-r--r--",
    )
    assert (entry.owner, entry.group) == (directory.owner(), directory.group())
    assert entry.modified_time == datetime.fromtimestamp(86400.25, timezone.utc)
    assert entry.metadata == {"colour": "teal"}
    link = files.get_info(f"{directory}/link")
    assert (link.symlink_target, link.permissions, link.mode) == (entry.path, "Lrwxrwxrwx", 0o644)
    assert files.get_info(str(directory)).permissions == "drwx------"
    assert {"f", "link"} <= {entry.name for entry in files.list(str(directory))}

    files.write(f"{directory}/f", "again")
    assert not files.get_info(f"{directory}/f").metadata


def test_a_listing_is_sorted_honours_its_depth_and_follows_only_the_requested_link(
    files, directory
):
    files.write_files(
        [{"path": f"{directory}/{name}", "data": ""} for name in ("b", "a/z/deep", "a.x")]
    )
    (directory / "c").symlink_to("a")

    def listed(path, depth):
        return [os.path.relpath(entry.path, directory) for entry in files.list(path, depth)]

    assert listed(str(directory), 1) == ["a", "a.x", "b", "c"]
    assert listed(str(directory), 9) == ["a", "a/z", "a/z/deep", "a.x", "b", "c"]
    assert listed(f"{directory}/c", 1) == ["c/z"]


def test_make_move_and_remove(files, directory):
    assert files.make_dir(f"{directory}/a/b") is True
    assert files.make_dir(f"{directory}/a/b") is False
    files.write(f"{directory}/kept/f", "x")
    (directory / "a/b/link").symlink_to(directory / "kept")
    (directory / "a/b").chmod(0o555)
    assert files.rename(f"{directory}/a", f"{directory}/new/parent/a").type == FileType.DIR
    assert (files.exists(f"{directory}/a"), files.exists(f"{directory}/new/parent/a/b")) == (
        False,
        True,
    )
    files.remove(f"{directory}/new")
    files.remove(f"{directory}/new")
    assert sorted(path.name for path in directory.rglob("*")) == ["f", "kept"]
    assert files.exists(f"{directory}/kept/f/below") is False


def test_a_move_crosses_file_systems(files, directory):
    require(
        os.stat("/dev/shm").st_dev != directory.stat().st_dev,
        "/dev/shm on a file system of its own",
    )
    files.write(f"{directory}/a/b/f", "x")
    (directory / "a/b/f").chmod(0o700)
    (directory / "a/link").symlink_to("b/f")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as other:
        files.rename(f"{directory}/a", f"{other}/a")
        link = Path(other, "a/link")
        assert (link.is_symlink(), link.read_text(), link.stat().st_mode & 0o777) == (
            True,
            "x",
            0o700,
        )
    assert list(directory.iterdir()) == []


def test_a_move_between_file_systems_keeps_the_time_and_follows_no_link(files, directory):
    require(
        os.stat("/dev/shm").st_dev != directory.stat().st_dev,
        "/dev/shm on a file system of its own",
    )
    files.write(f"{directory}/f", "moved", metadata={"a": "b"})
    os.utime(directory / "f", (1000, 1000))
    (directory / "bystander").write_text("kept")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as other:
        Path(other, "link").symlink_to(directory / "bystander")
        entry = files.rename(f"{directory}/f", f"{other}/link")
        assert (files.read(entry.path), entry.modified_time.timestamp()) == ("moved", 1000)
        with contextlib.suppress(OSError):  # Before Linux 6.6, tmpfs has no user xattrs.
            os.setxattr(other, "user.probe", b"")
            assert entry.metadata == {"a": "b"}
    assert (directory / "bystander").read_text() == "kept"


def test_writing_over_a_file_keeps_its_mode_and_follows_a_link(files, commands, directory):
    script = directory / "script"
    script.touch(0o750)
    (directory / "link").symlink_to("script")
    (directory / "dangling").symlink_to("made/later")
    files.write(f"{directory}/link", "#!/bin/sh\necho ran")
    files.write(f"{directory}/dangling", "x")
    assert (script.stat().st_mode & 0o777, commands.run(str(script)).stdout) == (0o750, "ran\n")
    assert ((directory / "link").is_symlink(), (directory / "made/later").read_text()) == (
        True,
        "x",
    )


@pytest.mark.parametrize(
    ("method", "arguments", "error", "message"),
    [
        ("read", ["missing"], FileNotFoundException, "missing"),
        ("read", ["f/below"], FileNotFoundException, "below"),
        ("read", ["."], InvalidArgumentException, "a directory"),
        ("read", ["fifo"], InvalidArgumentException, "not a regular file"),
        ("read", ["f\0g"], InvalidArgumentException, "NUL"),
        ("write", [".", "x"], InvalidArgumentException, "a directory"),
        ("write", ["new/", "x"], InvalidArgumentException, "a directory"),
        ("write", ["fifo", "x"], InvalidArgumentException, "not a regular file"),
        ("write", ["f/below", "x"], InvalidArgumentException, "Not a directory"),
        ("write", ["x" * 256, "x"], InvalidArgumentException, "too long"),
        ("write", ["big", bytes(8 * 2**20 + 1)], SandboxException, "over 8 MiB .--max-upload-mb"),
        ("list", ["missing"], FileNotFoundException, "missing"),
        ("list", ["f"], InvalidArgumentException, "Not a directory"),
        ("get_info", ["missing"], FileNotFoundException, "missing"),
        ("make_dir", ["f"], InvalidArgumentException, "not a directory"),
        ("rename", ["missing", "other"], FileNotFoundException, "missing"),
        ("watch_dir", ["missing"], FileNotFoundException, "missing"),
        ("watch_dir", ["f"], InvalidArgumentException, "Not a directory"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_an_invalid_request_raises_the_matching_sdk_exception_with_its_cause(
    files, directory, method, arguments, error, message
):
    (directory / "f").touch()
    os.mkfifo(directory / "fifo")
    with pytest.raises(error, match=message):
        getattr(files, method)(f"{directory}/{arguments[0]}", *arguments[1:])
    assert sorted(os.listdir(directory)) == ["f", "fifo"]


def test_a_mistaken_path_does_not_remove_or_move_the_home(files, directory):
    with pytest.raises(InvalidArgumentException, match="empty"):
        files.remove("")
    with pytest.raises(InvalidArgumentException, match="only ~ and ~/"):
        files.remove("~other")
    with pytest.raises(InvalidArgumentException, match="empty"):
        files.rename("", "../elsewhere")
    with pytest.raises(InvalidArgumentException, match="into itself"):
        files.rename(str(directory), f"{directory}/new/name")
    assert os.listdir(directory) == []


@pytest.mark.parametrize(
    ("headers", "body", "status", "message"),
    [
        ({"Content-Type": "text/plain"}, b"x", 400, "Content-Type must be"),
        ({"Content-Type": "multipart/form-data"}, b"x", 400, "boundary"),
        (OCTET_STREAM, b"x", 400, "needs the parameter path"),
        (MULTIPART, multipart_body(("old", b"1"), ("./old", b"2")), 400, "twice"),
        (MULTIPART, multipart_body(("old", b"1"), ("new", b"2"), end=b""), 400, "ends before"),
        (MULTIPART, multipart_body(("old", b"1"), (".", b"2")), 400, "a directory"),
        (MULTIPART, multipart_body(), 400, "no part"),
        (MULTIPART | {"Content-Encoding": "br"}, b"x", 400, "must be gzip"),
        (
            MULTIPART | {"Content-Encoding": "gzip"},
            gzip.compress(multipart_body(("old", b"1")))[:-2],
            400,
            "gzip",
        ),
        (
            MULTIPART | {"Content-Encoding": "GZip"},
            gzip.compress(multipart_body(("old", bytes(9 << 20)))),
            413,
            "8 MiB",
        ),
        (MULTIPART | {"Content-Encoding": "gzip"}, gzip.compress(bytes(17 << 20)), 413, "8 MiB"),
        (MULTIPART | {"X-Metadata-a": "é"}, multipart_body(("old", b"1")), 400, "printable ASCII"),
        (MULTIPART | {"X-Metadata-a": "x" * 4096}, multipart_body(("old", b"1")), 400, "over 4096"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_upload_changes_nothing(workspace, headers, body, status, message):
    (workspace.cwd / "old").write_text("kept")
    reply = workspace.call("POST", "/files", body, headers)
    assert (reply.status, json.loads(reply.text)["code"]) == (status, status)
    assert message in reply.text
    assert ((workspace.cwd / "old").read_text(), (workspace.cwd / "new").exists()) == (
        "kept",
        False,
    )


def test_a_dropped_connection_leaves_the_old_file(workspace, files, directory):
    files.write(f"{directory}/f", "kept")
    with socket.create_connection((workspace.host, workspace.port)) as connection:
        head = f"POST /files?path={directory}/f HTTP/1.1\r\nContent-Type: {OCTET_STREAM['Content-Type']}\r\n"
        connection.sendall(f"{head}Content-Length: 100\r\n\r\nhalf".encode())
        connection.shutdown(socket.SHUT_WR)
        assert connection.makefile("rb").read().endswith(b"ended before the body did")
    assert (files.read(f"{directory}/f"), os.listdir(directory)) == ("kept", ["f"])


def test_only_uploads_have_the_larger_limit(workspace):
    reply = workspace.call("POST", "/execute", {"code": "#" * (5 << 20)})
    assert (reply.status, reply.text) == (413, "The body is over 4 MiB (--max-body-mb)")


@pytest.mark.parametrize("size", [100, 200_000])
@pytest.mark.parametrize(
    ("byte_range", "status", "part"),
    [
        ("2-4", 206, slice(2, 5)),
        ("90-", 206, slice(90, None)),
        ("-3", 206, slice(-3, None)),
        ("0-1,5-6", 200, slice(None)),
        ("9999999-", 416, slice(0)),
    ],
)
def test_a_download_honours_a_range(workspace, directory, size, byte_range, status, part):
    text = "0123456789" * (size // 10)
    (directory / "f").write_text(text)
    reply = workspace.call(
        "GET", f"/files?path={quote(str(directory))}/f", headers={"Range": f"bytes={byte_range}"}
    )
    assert (reply.status, reply.text) == (status, text[part])


def test_the_sdks_urls_work(workspace, directory):
    url = workspace.sdk.upload_url(f"{directory}/a b")
    with urllib.request.urlopen(
        urllib.request.Request(url, multipart_body(("ignored", b"x")), MULTIPART)
    ) as reply:
        assert json.load(reply)[0]["name"] == "a b"
    with urllib.request.urlopen(workspace.sdk.download_url(f"{directory}/a b")) as reply:
        assert reply.read() == b"x"


def test_a_huge_download_takes_little_memory_and_aborts_if_its_file_shrinks(workspace, directory):
    (directory / "f").touch()
    os.truncate(directory / "f", 1 << 40)
    server = psutil.Process(workspace.process.pid)
    before = server.memory_info().rss
    with contextlib.closing(workspace.connect()) as connection:
        connection.request("GET", f"/files?path={directory}/f")
        response = connection.getresponse()
        assert response.read(10) == bytes(10)
        assert server.memory_info().rss - before < 64 << 20
        os.truncate(directory / "f", 0)
        received = sum(len(piece) for piece in iter(lambda: response.read(1 << 20), b""))
        assert received < int(response.headers["Content-Length"])


def test_a_tree_too_deep_to_remove_is_refused(files, directory):
    subprocess.run(["mkdir", "-p", "d/" * 2100], cwd=directory, check=True)
    try:
        with pytest.raises(InvalidArgumentException, match="too long"):
            files.remove(str(directory))
    finally:
        subprocess.run(["rm", "-r", directory], check=True)


def test_make_dir_fails_on_a_dangling_link(files, directory):
    (directory / "link").symlink_to("nowhere")
    with pytest.raises(InvalidArgumentException, match="File exists"):
        files.make_dir(f"{directory}/link")
