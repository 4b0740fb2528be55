"""Reading, writing, listing, moving and removing."""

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

from harness.needs import need

BYTES = {"Content-Type": "application/octet-stream"}
FORM = {"Content-Type": "multipart/form-data; boundary=b"}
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


def form(*parts, end=b"--b--\r\n"):
    head = '--b\r\nContent-Disposition: form-data; name="file"; filename="{}"\r\n\r\n'
    return b"".join(head.format(name).encode() + data + b"\r\n" for name, data in parts) + end


@pytest.mark.parametrize("size", [0, 1, 65536, 65537, 5_000_000])
@pytest.mark.parametrize("way", [{}, {"use_octet_stream": True}, {"gzip": True}], ids=str)
def test_any_bytes_go_through_unchanged(files, place, size, way):
    data = random.Random(size).randbytes(size)
    written = files.write(f"{place}/new/dir/f", data, **way)
    assert (written.name, written.path) == ("f", f"{place}/new/dir/f")
    assert (place / "new/dir/f").read_bytes() == data
    assert files.read(written.path, format="bytes") == data
    assert b"".join(files.read(written.path, format="stream")) == data


def test_text_and_streams(files, place):
    files.write(f"{place}/t", "é\r\n😀")
    files.write(f"{place}/s", io.BytesIO(b"streamed"))
    assert [files.read(f"{place}/{name}") for name in "ts"] == ["é\r\n😀", "streamed"]
    assert "MemTotal" in files.read("/proc/meminfo")


def test_any_name_goes_through_unchanged(files, place):
    files.write_files([{"path": f"{place}/many/{name}", "data": name} for name in NAMES])
    for name in NAMES:
        files.write(f"{place}/one/{name}", name)
    for directory in ("many", "one"):
        entries = files.list(f"{place}/{directory}")
        assert [entry.name for entry in entries] == sorted(NAMES, key=str.encode)
        assert all(files.read(entry.path) == entry.name for entry in entries)


def test_a_name_that_is_not_utf8_can_be_used_and_spoils_no_listing(workspace, files, place):
    url = f"/files?path={place}/%FF"
    assert workspace.call("POST", url, b"x", BYTES).status == 200
    assert (os.listdir(bytes(place)), workspace.call("GET", url).text) == ([b"\xff"], "x")
    assert [entry.name for entry in files.list(str(place))] == ["\ufffd"]


@pytest.mark.parametrize("path", ["{0}/f", "~/{0}/f", "./{0}//x/../f"])
def test_paths_start_from_the_home(files, place, path):
    assert files.write(path.format(place.name), "x").path == f"{place}/f"


def test_an_entry_tells_all(files, place):
    files.write(f"{place}/f", "four", metadata={"Colour": "teal"})
    os.utime(place / "f", (0, 86400.25))
    (place / "link").symlink_to("f")
    (place / "dangling").symlink_to("nowhere")
    os.mkfifo(place / "fifo")

    entry = files.get_info(f"{place}/f")
    assert (entry.type, entry.size, entry.mode, entry.permissions) == (
        FileType.FILE,
        4,
        0o644,
        "-rw-r--r--",
    )
    assert (entry.owner, entry.group) == (place.owner(), place.group())
    assert entry.modified_time == datetime.fromtimestamp(86400.25, timezone.utc)
    assert entry.metadata == {"colour": "teal"}
    link = files.get_info(f"{place}/link")
    assert (link.symlink_target, link.permissions, link.mode) == (entry.path, "Lrwxrwxrwx", 0o644)
    assert files.get_info(str(place)).permissions == "drwx------"
    assert {"f", "link"} <= {entry.name for entry in files.list(str(place))}

    files.write(f"{place}/f", "again")
    assert not files.get_info(f"{place}/f").metadata


def test_a_listing_is_sorted_goes_to_its_depth_and_follows_only_its_own_link(files, place):
    files.write_files(
        [{"path": f"{place}/{name}", "data": ""} for name in ("b", "a/z/deep", "a.x")]
    )
    (place / "c").symlink_to("a")

    def listed(path, depth):
        return [os.path.relpath(entry.path, place) for entry in files.list(path, depth)]

    assert listed(str(place), 1) == ["a", "a.x", "b", "c"]
    assert listed(str(place), 9) == ["a", "a/z", "a/z/deep", "a.x", "b", "c"]
    assert listed(f"{place}/c", 1) == ["c/z"]


def test_make_move_and_remove(files, place):
    assert files.make_dir(f"{place}/a/b") is True
    assert files.make_dir(f"{place}/a/b") is False
    files.write(f"{place}/kept/f", "x")
    (place / "a/b/link").symlink_to(place / "kept")
    (place / "a/b").chmod(0o555)
    assert files.rename(f"{place}/a", f"{place}/new/parent/a").type == FileType.DIR
    assert (files.exists(f"{place}/a"), files.exists(f"{place}/new/parent/a/b")) == (False, True)
    files.remove(f"{place}/new")
    files.remove(f"{place}/new")
    assert sorted(path.name for path in place.rglob("*")) == ["f", "kept"]
    assert files.exists(f"{place}/kept/f/below") is False


def test_a_move_crosses_file_systems(files, place):
    need(os.stat("/dev/shm").st_dev != place.stat().st_dev, "/dev/shm on a file system of its own")
    files.write(f"{place}/a/b/f", "x")
    (place / "a/b/f").chmod(0o700)
    (place / "a/link").symlink_to("b/f")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as other:
        files.rename(f"{place}/a", f"{other}/a")
        link = Path(other, "a/link")
        assert (link.is_symlink(), link.read_text(), link.stat().st_mode & 0o777) == (
            True,
            "x",
            0o700,
        )
    assert list(place.iterdir()) == []


def test_a_move_between_file_systems_keeps_the_time_and_follows_no_link(files, place):
    need(os.stat("/dev/shm").st_dev != place.stat().st_dev, "/dev/shm on a file system of its own")
    files.write(f"{place}/f", "moved", metadata={"a": "b"})
    os.utime(place / "f", (1000, 1000))
    (place / "bystander").write_text("kept")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as other:
        Path(other, "link").symlink_to(place / "bystander")
        entry = files.rename(f"{place}/f", f"{other}/link")
        assert (files.read(entry.path), entry.modified_time.timestamp()) == ("moved", 1000)
        with contextlib.suppress(OSError):  # before Linux 6.6, tmpfs has no such attributes
            os.setxattr(other, "user.probe", b"")
            assert entry.metadata == {"a": "b"}
    assert (place / "bystander").read_text() == "kept"


def test_writing_over_a_file_keeps_its_mode_and_follows_a_link(files, commands, place):
    script = place / "script"
    script.touch(0o750)
    (place / "link").symlink_to("script")
    (place / "dangling").symlink_to("made/later")
    files.write(f"{place}/link", "#!/bin/sh\necho ran")
    files.write(f"{place}/dangling", "x")
    assert (script.stat().st_mode & 0o777, commands.run(str(script)).stdout) == (0o750, "ran\n")
    assert ((place / "link").is_symlink(), (place / "made/later").read_text()) == (True, "x")


@pytest.mark.parametrize(
    ("method", "arguments", "error", "words"),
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
def test_a_refusal_has_its_class_and_names_its_cause(files, place, method, arguments, error, words):
    (place / "f").touch()
    os.mkfifo(place / "fifo")
    with pytest.raises(error, match=words):
        getattr(files, method)(f"{place}/{arguments[0]}", *arguments[1:])
    assert sorted(os.listdir(place)) == ["f", "fifo"]


def test_a_slip_does_not_remove_the_home(files, place):
    with pytest.raises(InvalidArgumentException, match="empty"):
        files.remove("")
    with pytest.raises(InvalidArgumentException, match="only ~ and ~/"):
        files.remove("~other")
    with pytest.raises(InvalidArgumentException, match="empty"):
        files.rename("", "../elsewhere")
    with pytest.raises(InvalidArgumentException, match="into itself"):
        files.rename(str(place), f"{place}/new/name")
    assert os.listdir(place) == []


@pytest.mark.parametrize(
    ("headers", "body", "status", "words"),
    [
        ({"Content-Type": "text/plain"}, b"x", 400, "Content-Type must be"),
        ({"Content-Type": "multipart/form-data"}, b"x", 400, "boundary"),
        (BYTES, b"x", 400, "needs the parameter path"),
        (FORM, form(("old", b"1"), ("./old", b"2")), 400, "twice"),
        (FORM, form(("old", b"1"), ("new", b"2"), end=b""), 400, "ends before"),
        (FORM, form(("old", b"1"), (".", b"2")), 400, "a directory"),
        (FORM, form(), 400, "no part"),
        (FORM | {"Content-Encoding": "br"}, b"x", 400, "must be gzip"),
        (FORM | {"Content-Encoding": "gzip"}, gzip.compress(form(("old", b"1")))[:-2], 400, "gzip"),
        (
            FORM | {"Content-Encoding": "GZip"},
            gzip.compress(form(("old", bytes(9 << 20)))),
            413,
            "8 MiB",
        ),
        (FORM | {"Content-Encoding": "gzip"}, gzip.compress(bytes(17 << 20)), 413, "8 MiB"),
        (FORM | {"X-Metadata-a": "é"}, form(("old", b"1")), 400, "printable ASCII"),
        (FORM | {"X-Metadata-a": "x" * 4096}, form(("old", b"1")), 400, "over 4096"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_upload_changes_nothing(workspace, headers, body, status, words):
    (workspace.cwd / "old").write_text("kept")
    reply = workspace.call("POST", "/files", body, headers)
    assert (reply.status, json.loads(reply.text)["code"]) == (status, status)
    assert words in reply.text
    assert ((workspace.cwd / "old").read_text(), (workspace.cwd / "new").exists()) == (
        "kept",
        False,
    )


def test_a_dropped_connection_leaves_the_old_file(workspace, files, place):
    files.write(f"{place}/f", "kept")
    with socket.create_connection((workspace.host, workspace.port)) as connection:
        head = f"POST /files?path={place}/f HTTP/1.1\r\nContent-Type: {BYTES['Content-Type']}\r\n"
        connection.sendall(f"{head}Content-Length: 100\r\n\r\nhalf".encode())
        connection.shutdown(socket.SHUT_WR)
        assert connection.recv(1) == b""
    assert (files.read(f"{place}/f"), os.listdir(place)) == ("kept", ["f"])


def test_only_uploads_have_the_larger_limit(workspace):
    reply = workspace.call("POST", "/execute", {"code": "#" * (5 << 20)})
    assert (reply.status, reply.text) == (413, "The body is over 4 MiB (--max-body-mb)")


@pytest.mark.parametrize("size", [100, 200_000])
@pytest.mark.parametrize(
    ("wanted", "status", "part"),
    [
        ("2-4", 206, slice(2, 5)),
        ("90-", 206, slice(90, None)),
        ("-3", 206, slice(-3, None)),
        ("0-1,5-6", 200, slice(None)),
        ("9999999-", 416, slice(0)),
    ],
)
def test_a_download_honours_a_range(workspace, place, size, wanted, status, part):
    text = "0123456789" * (size // 10)
    (place / "f").write_text(text)
    reply = workspace.call(
        "GET", f"/files?path={quote(str(place))}/f", headers={"Range": f"bytes={wanted}"}
    )
    assert (reply.status, reply.text) == (status, text[part])


def test_the_sdks_urls_work(workspace, place):
    url = workspace.sdk.upload_url(f"{place}/a b")
    with urllib.request.urlopen(
        urllib.request.Request(url, form(("ignored", b"x")), FORM)
    ) as reply:
        assert json.load(reply)[0]["name"] == "a b"
    with urllib.request.urlopen(workspace.sdk.download_url(f"{place}/a b")) as reply:
        assert reply.read() == b"x"


def test_a_huge_download_takes_little_memory_and_breaks_off_if_its_file_shrinks(workspace, place):
    (place / "f").touch()
    os.truncate(place / "f", 1 << 40)
    server = psutil.Process(workspace.process.pid)
    before = server.memory_info().rss
    with contextlib.closing(workspace.connect()) as connection:
        connection.request("GET", f"/files?path={place}/f")
        response = connection.getresponse()
        assert response.read(10) == bytes(10)
        assert server.memory_info().rss - before < 64 << 20
        os.truncate(place / "f", 0)
        received = sum(len(piece) for piece in iter(lambda: response.read(1 << 20), b""))
        assert received < int(response.headers["Content-Length"])


def test_a_tree_too_deep_to_remove_is_refused(files, place):
    subprocess.run(["mkdir", "-p", "d/" * 2100], cwd=place, check=True)
    try:
        with pytest.raises(InvalidArgumentException, match="too long"):
            files.remove(str(place))
    finally:
        subprocess.run(["rm", "-r", place], check=True)


def test_a_dangling_link_is_not_taken_for_a_new_directory(files, place):
    (place / "link").symlink_to("nowhere")
    with pytest.raises(InvalidArgumentException, match="File exists"):
        files.make_dir(f"{place}/link")
