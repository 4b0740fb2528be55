"""The secrets API, and the key that the values are stored under."""

import json
import shutil
import tempfile
from pathlib import Path

import pytest
from e2b import Secret

from harness.gateway import checked_gateway, command_stdout
from harness.images import extract_fixture
from harness.internet import API
from harness.pausing import connect
from harness.probes import header_rule, probe

URL = "https://api.example.test"
RULES = {"rules": header_rule("api.example.test", Authorization=Secret.fill("key"))}


def test_a_secret_is_made_updated_listed_and_deleted(plain_gateway):
    options = plain_gateway.options
    assert Secret.list(**options).next_items() == []
    made = Secret.create(" My.Key ", "one", metadata={"team": "Zürich"}, **options)
    assert (made.name, made.version, made.metadata) == ("my.key", 1, {"team": "Zürich"})
    updated = Secret.update("MY.KEY", "two", **options)
    assert (updated.secret_id, updated.version, updated.metadata) == (
        made.secret_id,
        2,
        made.metadata,
    )
    assert Secret.get_info(made.secret_id, **options).version == 2
    assert plain_gateway.call("POST", "/secrets", {"name": "my.KEY", "value": ""}).status == 409

    for number in range(4):
        Secret.create(f"key{number}", "value", **options)
    pages = Secret.list(limit=2, **options)
    names = []
    while pages.has_next:
        names.append([each.name for each in pages.next_items()])
    assert names == [["my.key", "key0"], ["key1", "key2"], ["key3"]]

    assert [Secret.destroy("my.key", **options) for _ in "ab"] == [True, False]
    assert plain_gateway.call("POST", "/secrets/my.key", {"value": "three"}).status == 404
    assert plain_gateway.call("GET", "/secrets", headers={}).status == 401


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"value": "hidden"}, "name has 1 to 128"),
        ({"name": "ключ", "value": "hidden"}, "name has 1 to 128"),
        ({"name": "sec_1", "value": "hidden"}, "does not start with"),
        ({"name": "..", "value": "hidden"}, "does not start with"),
        ({"name": "a"}, "value must be a string"),
        ({"name": "a", "value": "hidden\0"}, "no NUL"),
        ({"name": "a", "value": "hidden" * 3000}, "16384 bytes at most"),
        ('{"name": "a", "value": hidden}', "must be a JSON object"),
    ],
)
def test_a_bad_secret_is_refused_without_quoting_its_value(plain_gateway, body, message):
    reply = plain_gateway.call("POST", "/secrets", body)
    assert (reply.status, message in reply.text, "hidden" in reply.text) == (400, True, False)


def send_key(gateway, internet):
    """Returns the header that the site has got, or else the sandbox's error."""
    with gateway.create(network=RULES) as sandbox:
        outcome = probe(sandbox, f"get('{URL}')")
    return internet.requests[-1].headers["Authorization"] if outcome == API else outcome


def test_a_value_outlives_the_gateway_but_needs_its_key(build, internet, state_dir, tmp_path):
    key_file = tmp_path / "made/secrets.key"
    flags = ["--pool=0", f"--state-dir={state_dir}", f"--secrets-key-file={key_file}"]
    with internet.gateway(build, *flags) as gateway:
        Secret.create("key", "kept", **gateway.options)
    assert key_file.stat().st_mode & 0o777 == 0o600

    key_file.write_text(f"\ufeff{key_file.read_text().strip()}\r\n")
    with internet.gateway(build, *flags) as gateway:
        assert send_key(gateway, internet) == "kept"

    key_file.write_text("another key, which is also long enough")
    with internet.gateway(build, *flags) as gateway:
        assert "stored under another key" in send_key(gateway, internet)
        Secret.update("key", "again", **gateway.options)
        assert send_key(gateway, internet) == "again"


def test_the_default_key_is_outside_the_state_and_hidden_from_sandboxes(build):
    config = Path(tempfile.mkdtemp())
    config.chmod(0o755)
    flags, env = ["--pool=0", f"--share={config}"], {"XDG_CONFIG_HOME": str(config)}
    with checked_gateway(build, *flags, env=env) as gateway:
        Secret.create("key", "value", **gateway.options)
        key_file = config / "cellrun/secrets.key"
        key = key_file.read_text().strip()
        for path in (key_file.parent, key_file):
            path.chmod(0o755)
        assert len(key) >= 32
        assert command_stdout(gateway.create(), f"cat {key_file}") == ""
    shutil.rmtree(config)


def test_a_short_key_is_refused(build, tmp_path):
    (tmp_path / "key").write_text("password")
    with checked_gateway(build, "--pool=0", f"--secrets-key-file={tmp_path}/key") as gateway:
        reply = gateway.call("POST", "/secrets", {"name": "a", "value": "b"})
        assert "at least 32" in json.loads(reply.text)["message"]


def test_a_private_gateways_secrets_end_with_it(build, state_dir):
    flags = ["--pool=0", f"--state-dir={state_dir}"]
    with checked_gateway(build, *flags) as first:
        Secret.create("lasting", "value", **first.options)
        with checked_gateway(build, *flags) as second:
            Secret.create("temporary", "value", **second.options)
            assert [each["name"] for each in second.call("GET", "/secrets").json] == ["temporary"]
    with checked_gateway(build, *flags) as later:
        assert [each["name"] for each in later.call("GET", "/secrets").json] == ["lasting"]


def test_a_store_in_format_3_opens_whole(build, internet, state_dir):
    extract_fixture("store-3.tar.gz", state_dir)
    flags = [f"--state-dir={state_dir}", f"--secrets-key-file={state_dir}/fixture.key"]
    with internet.gateway(build, "--pool=0", *flags) as gateway:
        secret = Secret.get_info("key", **gateway.options)
        assert (secret.version, secret.metadata) == (2, {"team": "a"})
        [record] = gateway.call("GET", "/sandboxes").json
        sandbox = connect(gateway, record["sandboxID"])
        assert probe(sandbox, f"get('{URL}')") == API
        assert internet.requests[-1].headers["Authorization"] == "second value"
        assert probe(sandbox, "resolve('files.example.test')").startswith("gaierror")
