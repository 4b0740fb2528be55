"""Makes images for the tests, stores them with `cellrun images`, and serves a registry on loopback."""

import contextlib
import gzip
import hashlib
import io
import json
import re
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

from harness.prerequisites import require
from harness.waiting import wait_until

TOOLS = Path(__file__).parents[2] / ".tools"

# A Debian with Python, pip, pytest, git and a compiler, which scripts/setup.sh makes.
DEBIAN_TAR = TOOLS / "debian.tar"


def images(build, state_dir, *arguments, prefix=(), **options):
    """Runs `cellrun images`, and returns the finished process."""
    command = [*prefix, build / "cellrun", "images", f"--state-dir={state_dir}", *arguments]
    return subprocess.run(command, capture_output=True, text=True, **options)


def import_image(build, state_dir, name, source, *arguments, **options):
    done = images(build, state_dir, "import", name, source, *arguments, **options)
    assert done.returncode == 0, done.stderr


def import_debian(build, state_dir, **options):
    """Stores the image "debian". The archive goes in on stdin, as its folder may be private."""
    require(DEBIAN_TAR.exists(), "the image that scripts/test makes with debootstrap")
    with DEBIAN_TAR.open("rb") as archive:
        import_image(build, state_dir, "debian", "/dev/stdin", stdin=archive, **options)


@contextlib.contextmanager
def temporary_state_dir():
    """Yields a path for a state directory, whose files may belong to any user id."""
    parent = Path(tempfile.mkdtemp(prefix="wire-state-"))
    try:
        yield parent / "state"
    finally:
        shutil.rmtree(parent)


def stored_names(state_dir, folder):
    """Returns the names in one of the store's folders: "layers", "tmp" or "uploads"."""
    return sorted(path.name for path in (state_dir / "images" / folder).glob("*"))


def entry(name, content=b"", **fields):
    """Returns one member for `make_tar`. `fields` are those of a TarInfo."""
    info = tarfile.TarInfo(name)
    info.size, info.mode = len(content), 0o755
    for field, value in fields.items():
        setattr(info, field, value)
    return info, content


def directory(name, **fields):
    return entry(name, type=tarfile.DIRTYPE, **fields)


def symlink(name, target):
    return entry(name, type=tarfile.SYMTYPE, linkname=str(target))


def make_tar(entries):
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w") as archive:
        for info, content in entries:
            archive.addfile(info, io.BytesIO(content))
    return output.getvalue()


def small_root():
    """Returns the members of a root with a static bash and busybox, and no libc, /etc or /tmp."""
    require(Path("/bin/bash-static").exists(), "bash-static and busybox-static")
    applets = "cat chmod dd head id ls mkdir mv rm sleep stat test touch"
    return [
        entry("usr/local/bin/bash", Path("/bin/bash-static").read_bytes()),
        entry("bin/busybox", Path("/bin/busybox").read_bytes()),
        *(symlink(f"bin/{name}", "busybox") for name in applets.split()),
    ]


def import_tar(build, state_dir, name, entries, **options):
    with tempfile.NamedTemporaryFile() as archive:
        archive.write(make_tar(entries))
        archive.flush()
        Path(archive.name).chmod(0o644)
        import_image(build, state_dir, name, archive.name, **options)


def write_oci_layout(path, layers, variables=()):
    """Writes an image whose `layers` are each a list of members, and returns `path`."""
    (path / "blobs/sha256").mkdir(parents=True)

    def digest(content):
        return f"sha256:{hashlib.sha256(content).hexdigest()}"

    def add_blob(kind, content):
        (path / "blobs" / digest(content).replace(":", "/")).write_bytes(content)
        media_type = f"application/vnd.oci.image.{kind}"
        return {"mediaType": media_type, "digest": digest(content), "size": len(content)}

    archives = [make_tar(layer) for layer in layers]
    config = {
        "architecture": "amd64",
        "os": "linux",
        "config": {"Env": list(variables)},
        "rootfs": {"type": "layers", "diff_ids": [digest(archive) for archive in archives]},
    }
    manifest = {
        "schemaVersion": 2,
        "config": add_blob("config.v1+json", json.dumps(config).encode()),
        "layers": [add_blob("layer.v1.tar+gzip", gzip.compress(tar, 1)) for tar in archives],
    }
    manifests = [add_blob("manifest.v1+json", json.dumps(manifest).encode())]
    (path / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": manifests}))
    (path / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')
    return path


# The user "reader", with the password "secret".
_HTPASSWD = "reader:$2b$04$6wTcwGhXvMfUVmIjA2ElUeLRsRzm0nZSV0D0SgesIeAwk16tSICKK\n"


@contextlib.contextmanager
def running_registry(folder, *, is_private=False):
    """Runs Docker's registry with its files in `folder`, and yields its HOST:PORT."""
    require((TOOLS / "docker-registry").exists(), "docker-registry")
    folder.mkdir()
    config = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": str(folder)}},
        "http": {"addr": "127.0.0.1:0"},
    }
    if is_private:
        (folder / "htpasswd").write_text(_HTPASSWD)
        config["auth"] = {"htpasswd": {"realm": "test", "path": str(folder / "htpasswd")}}
    (folder / "config.yml").write_text(json.dumps(config))
    log = folder / "log"
    command = [TOOLS / "docker-registry", "serve", folder / "config.yml"]
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
        try:
            yield wait_until(
                lambda: re.search(r"listening on ([\d.:]+)", log.read_text()),
                "the registry listens",
            )[1]
        finally:
            server.kill()


def push(layout, reference):
    options = ["--quiet", "--dest-tls-verify=false", "--dest-creds=reader:secret"]
    subprocess.run(
        ["skopeo", "copy", *options, f"oci:{layout}", f"docker://{reference}"], check=True
    )


def extract_fixture(name, state_dir):
    """Makes a state directory from an archive that images/fixtures/README.md describes."""
    state_dir.mkdir(0o700)
    archive = Path(__file__).parents[1] / "images/fixtures" / name
    options = ["--numeric-owner", "--xattrs", "--xattrs-include=*"]
    subprocess.run(["tar", "-xpf", archive, *options], cwd=state_dir, check=True)
