"""Volumes: the control plane's calls, the calls on their files, and their mounts."""

import io
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from e2b import SandboxException, Volume, VolumeException, VolumeNotFoundException

from harness.gateway import command_stdout
from harness.images import import_tar, small_root, stored_names
from harness.nobody import gateway_of_nobody
from harness.pausing import BOOT_ID, create_volume, gateway_on, select
from harness.waiting import wait_until


@pytest.fixture
def volume(gateway):
    return create_volume(gateway, f"v-{uuid.uuid4().hex}")


def call(gateway, volume, method, target, body=None, token=None):
    headers = {"Authorization": f"Bearer {token or volume.token}"}
    return gateway.call(method, f"/volumecontent/{volume.volume_id}/{target}", body, headers)


def test_a_volume_is_listed_until_it_is_destroyed(gateway, volume):
    options = gateway.options
    assert (volume.volume_id, volume.name) in [
        (v.volume_id, v.name) for v in Volume.list(**options)
    ]
    assert Volume.connect(volume.volume_id, **options).token == volume.token
    for name in (volume.name, "a b", "", "x" * 129):
        assert gateway.call("POST", "/volumes", {"name": name}).status == 400
    assert [Volume.destroy(volume.volume_id, **options) for _ in "ab"] == [True, False]
    with pytest.raises(VolumeNotFoundException):
        Volume.get_info(volume.volume_id, **options)
    assert volume.volume_id not in stored_names(gateway.state_dir, "volumes")


def assert_files_are_written_listed_changed_and_removed(volume):
    entry = volume.write_file("a b/ü&=%41.txt", "text", force=True)
    assert (entry.name, entry.path, entry.size, entry.type.value) == (
        "ü&=%41.txt",
        "/a b/ü&=%41.txt",
        4,
        "file",
    )
    assert (entry.uid, entry.gid, entry.mode) == (1000, 1000, 0o666)
    large = bytes(range(256)) * 20_000
    entry = volume.write_file("/large", io.BytesIO(large), uid=0, gid=7, mode=0o600)
    assert (entry.uid, entry.gid, entry.mode) == (0, 7, 0o600)
    assert (volume.read_file("large", format="bytes"), volume.read_file("/a b/./ü&=%41.txt")) == (
        large,
        "text",
    )

    assert volume.make_dir("/a b/c/d", mode=0o750, force=True).mode == 0o750
    assert [found.path for found in volume.list("/")] == ["/a b", "/large"]
    assert [found.name for found in volume.list("a b", depth=2)] == ["c", "d", "ü&=%41.txt"]
    entry = volume.update_metadata("large", uid=1001, mode=0)
    assert (entry.uid, entry.gid, entry.mode, volume.get_info("large")) == (1001, 7, 0, entry)
    assert volume.write_file("large", "", force=True).size == 0
    volume.remove("a b")
    assert (volume.exists("a b"), volume.exists("large")) == (False, True)


def test_files_are_written_listed_changed_and_removed(volume):
    assert_files_are_written_listed_changed_and_removed(volume)


def test_bad_calls_on_files_get_their_status_and_change_nothing(gateway, volume):
    volume.write_file("dir/file", "text", force=True)
    expected = {
        ("PUT", "file?path=dir/file"): 409,
        ("PUT", "file?path=dir&force=true"): 409,
        ("PUT", "file?path=missing/file"): 404,
        ("PUT", "file?path=dir/file/below&force=true"): 400,
        ("PUT", "file?path=new&mode=99999"): 400,
        ("PUT", "file"): 400,
        ("POST", "dir?path=dir"): 409,
        ("POST", "dir?path=dir/file&force=true"): 409,
        ("GET", "file?path=dir"): 400,
        ("GET", "file?path=missing"): 404,
        ("GET", "dir?path=missing"): 404,
        ("GET", "dir?path=dir&depth=11"): 400,
        ("DELETE", "path?path=missing"): 404,
        ("DELETE", "path?path=/"): 400,
    }
    assert {key: call(gateway, volume, *key).status for key in expected} == expected
    assert call(gateway, volume, "GET", "file?path=dir/file", token=gateway.key).status == 401
    assert [found.path for found in volume.list("/", depth=9)] == ["/dir", "/dir/file"]
    assert volume.read_file("dir/file") == "text"


def test_no_path_or_link_leads_out_of_a_volume(gateway, volume, tmp_path):
    secret = tmp_path / "secret"
    secret.write_text("secret")
    with gateway.create("base", volume_mounts={"/data": volume}) as sandbox:
        sandbox.commands.run(
            f"cd /data; ln -s {tmp_path} out; ln -s {'../' * 20}{tmp_path} up; mkfifo fifo"
        )
    assert volume.get_info("out").target == str(tmp_path)
    for path in ("out/secret", "up/secret", f"{'../' * 20}{secret}"):
        calls = [("GET", "file"), ("PUT", "file"), ("PATCH", "path"), ("DELETE", "path")]
        replies = [
            call(gateway, volume, method, f"{route}?path={path}", {"mode": 0})
            for method, route in calls
        ]
        assert {reply.status for reply in replies} == {404}
    assert call(gateway, volume, "GET", "file?path=fifo").status == 400
    volume.remove("out")
    assert secret.read_text() == "secret"


def test_sandboxes_of_all_kinds_share_a_volume_and_keep_it_across_pauses(gateway, volume):
    volume.write_file("from-client", "client\n", mode=0o600)
    sandboxes = [
        gateway.create(kind, volume_mounts={"/mnt/my data": volume.name})
        for kind in ("base", "disk", "image")
    ]
    for number, sandbox in enumerate(sandboxes):
        sandbox.commands.run(
            f"cd '/mnt/my data'; mkdir -p made; echo {number} >>made/log; echo {number} >>from-client"
        )
    assert (volume.read_file("made/log"), volume.get_info("made").uid) == ("0\n1\n2\n", 1000)

    for sandbox in sandboxes:
        assert sandbox.get_info().volume_mounts == [{"name": volume.name, "path": "/mnt/my data"}]
        sandbox.pause(mode="filesystem")
    with pytest.raises(VolumeException, match="kill it first"):
        Volume.destroy(volume.volume_id, **gateway.options)
    volume.write_file("made/log", "later", force=True)
    for sandbox in sandboxes:
        sandbox.connect()
        assert command_stdout(sandbox, "cd '/mnt/my data'; cat from-client made/log").split() == [
            "client",
            "0",
            "1",
            "2",
            "later",
        ]
        sandbox.kill()
    assert Volume.destroy(volume.volume_id, **gateway.options)


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        (["data"], "absolute path"),
        (["/data/../x"], "absolute path"),
        (["/data/"], "absolute path"),
        (["/"], "overlaps /dev"),
        (["/data", "/data"], "overlap"),
        (["/data/inner", "/data"], "overlap"),
        (["/usr/data"], "gets from the host"),
    ],
    ids=str,
)
def test_a_bad_mount_is_refused(gateway, volume, paths, message):
    reply = gateway.call(
        "POST",
        "/sandboxes",
        {"volumeMounts": [{"name": volume.name, "path": path} for path in paths]},
    )
    assert (reply.status, message in reply.text) == (400, True), reply.text


def test_an_unknown_volume_is_refused(gateway):
    with pytest.raises(SandboxException, match=r"400.*there is no volume absent"):
        gateway.create("base", volume_mounts={"/data": "absent"})


def test_past_the_stores_limit_calls_are_refused_and_nothing_is_deleted(build, state_dir):
    with gateway_on(build, state_dir, "--max-store-mb=10") as gateway:
        volume = create_volume(gateway, "data")
        volume.write_file("first", bytes(6 << 20))
        for body in (bytes(6 << 20), io.BytesIO(bytes(6 << 20))):
            with pytest.raises(VolumeException, match="max-store-mb"):
                volume.write_file("first", body, force=True)

        sandbox = gateway.create(
            "base", volume_mounts={"/data": volume}, lifecycle={"on_timeout": "pause"}
        )
        sandbox.commands.run("head -c 5M /dev/urandom >own")
        for save in (sandbox.pause, sandbox.create_snapshot, sandbox.fork):
            with pytest.raises(SandboxException, match=r"507.*max-store-mb"):
                save()
        sandbox.set_timeout(0)
        wait_until(lambda: "keeps running for now" in gateway.log, "the pause at expiry has failed")

        assert command_stdout(sandbox, "stat -c %s own /data/first; rm /data/first").split() == [
            str(5 << 20),
            str(6 << 20),
        ]
        wait_until(
            lambda: select(state_dir, "SELECT size_bytes < 1e6 FROM volumes") == [1],
            "the volume is measured",
        )
        assert sandbox.pause()


@pytest.mark.release_only
@pytest.mark.parametrize("subordinate_ids", ["", "nobody:300000:65536\n"], ids=["one id", "subuid"])
def test_a_gateway_that_is_not_root_has_volumes_pauses_and_forks(build, subordinate_ids):
    def import_small(copy, state_dir, **options):
        import_tar(copy, state_dir, "small", small_root(), **options)

    templates = {"image": {"image": "small"}, "disk": {"files_on_disk": True}}
    with gateway_of_nobody(build, subordinate_ids, import_small, templates) as gateway:
        volume = create_volume(gateway, "data")
        assert_files_are_written_listed_changed_and_removed(volume)
        for kind in ("base", "disk", "image"):
            with gateway.create(kind, volume_mounts={"/data": volume}) as sandbox:
                sandbox.commands.run(
                    f"echo {kind} >/data/{kind}; echo text >closed; chmod 0 closed"
                )
                sandbox.run_code("x = 6")
                boot_id = command_stdout(sandbox, BOOT_ID)
                sandbox.pause()
                with sandbox.connect().fork()[0] as fork:
                    assert fork.run_code("x * 7").text == "42"
                sandbox.pause()
                sandbox.connect(on_resume="reboot")
                assert command_stdout(
                    sandbox, f"chmod 600 closed; cat closed /data/{kind}"
                ).split() == ["text", kind]
                assert command_stdout(sandbox, BOOT_ID) != boot_id
                assert (volume.read_file(kind), volume.get_info(kind).uid) == (f"{kind}\n", 1000)
        assert Volume.destroy(volume.volume_id, **gateway.options)


def test_overwriting_keeps_the_mode_and_the_owner_and_follows_a_link(gateway, volume):
    volume.write_file("secret", "old", uid=1000, gid=7, mode=0o600)
    with gateway.create("base", volume_mounts={"/data": volume}) as sandbox:
        sandbox.commands.run("ln -s secret /data/link")
    volume.write_file("link", "new", force=True)
    entry = volume.get_info("secret")
    assert (volume.read_file("secret"), entry.gid, entry.mode) == ("new", 7, 0o600)


@pytest.mark.parametrize("path", ["/etc", "/tmp", "/home"])
def test_a_volume_cannot_hide_a_system_directory(gateway, volume, path):
    with pytest.raises(SandboxException, match=r"400.*would hide"):
        gateway.create("image", volume_mounts={path: volume})


def test_uploads_at_the_same_time_stay_within_the_stores_limit(build, state_dir):
    with gateway_on(build, state_dir, "--max-store-mb=10") as gateway:
        volume = create_volume(gateway, "data")
        with ThreadPoolExecutor(6) as pool:
            replies = pool.map(
                lambda n: call(gateway, volume, "PUT", f"file?path={n}", bytes(4 << 20)), range(6)
            )
        assert 1 <= [reply.status for reply in replies].count(201) <= 2
