"""What the tests of pauses, copies and volumes share."""

import contextlib
import os
import sqlite3

from e2b import Volume
from e2b_code_interpreter import Sandbox

from harness.gateway import checked_gateway
from harness.images import stored_names

# One template of each kind. The image's cells run in the host's Python.
TEMPLATES = {
    "base": {},
    "code-interpreter-v1": {"shared_fork_server": False},
    "disk": {"files_on_disk": True, "disk_mb": 500, "shared_fork_server": False},
    "image": {"image": "small", "disk_mb": 500},
}

BOOT_ID = "cat /proc/sys/kernel/random/boot_id"


def gateway_on(build, state_dir, *arguments, kinds=("base",), **options):
    """Starts a gateway that has only the TEMPLATES named in `kinds`, beside the default ones."""
    templates = {name: TEMPLATES[name] for name in {"code-interpreter-v1", *kinds}}
    arguments = [f"--state-dir={state_dir}", "--pool=0", *arguments]
    return checked_gateway(build, *arguments, **{"templates": templates} | options)


def connect(gateway, sandbox_id, **options):
    return Sandbox.connect(sandbox_id, **options, **gateway.options)


def use_volumes_of(gateway):
    """Points the SDK's calls on all volumes' files at this gateway."""
    os.environ["E2B_VOLUME_API_URL"] = gateway.url


def create_volume(gateway, name):
    use_volumes_of(gateway)
    return Volume.create(name, **gateway.options)


def info(gateway, sandbox_id):
    return gateway.call("GET", f"/sandboxes/{sandbox_id}").json


def log_of(gateway, sandbox_id):
    entries = gateway.call("GET", f"/sandboxes/{sandbox_id}/logs").json["logEntries"]
    return "\n".join(entry["message"] for entry in entries)


def first_stderr(sandbox, **options):
    return "".join(sandbox.run_code("", **options).logs.stderr)


def select(state_dir, sql):
    """Returns the first column of a query on the store's records, sorted."""
    with contextlib.closing(sqlite3.connect(state_dir / "images/records.db")) as database, database:
        return sorted(row[0] for row in database.execute(sql))


def has_no_orphans(state_dir):
    """Returns whether the store has exactly the layers and volumes that its records need."""
    needed = """WITH RECURSIVE needed(id) AS (
        SELECT layer FROM images UNION SELECT layer FROM paused
        UNION SELECT layer FROM builds WHERE layer NOT NULL UNION SELECT layer FROM cached_steps
        UNION SELECT parent FROM layers JOIN needed USING (id) WHERE parent NOT NULL)
        SELECT id FROM needed"""
    return (
        select(state_dir, needed) == select(state_dir, "SELECT id FROM layers")
        and select(state_dir, needed) == stored_names(state_dir, "layers")
        and select(state_dir, "SELECT id FROM volumes") == stored_names(state_dir, "volumes")
    )
