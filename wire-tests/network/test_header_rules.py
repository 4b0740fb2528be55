"""Rules that set headers on a sandbox's HTTPS requests, with secrets in them."""

import hashlib
import secrets
from types import SimpleNamespace

import pytest
from e2b import Secret

from harness.gateway import cell_stdout, command_failure, command_stdout
from harness.internet import API, COMMIT, FILES, OTHER, PROXY, PROXY_PASSWORD, PROXY_USER
from harness.probes import header_rule, log_of, only, probe

NAME = "api.example.test"
URL = f"https://{NAME}"


@pytest.fixture
def secret(gateway):
    """A stored secret. Its attribute `rules` sends it to NAME."""
    value = f"sk-{secrets.token_hex(12)}"
    info = Secret.create(f"Key-{secrets.token_hex(4)}", value + "\n", **gateway.options)
    rules = header_rule(NAME, Authorization=f"Bearer {Secret.fill(info.name.upper())}")
    return SimpleNamespace(name=info.name, value=value, header=f"Bearer {value}", rules=rules)


def authorizations(internet):
    found = [request.headers.get_all("Authorization") for request in internet.requests]
    internet.requests.clear()
    return found


def test_only_https_to_the_rules_name_gets_the_header(create, secret, internet):
    sandbox = create(network={"rules": secret.rules})
    urls = [URL, f"http://{NAME}", "https://files.example.test"]
    assert probe(sandbox, f"[get(url, authorization='mine') for url in {urls}]") == [
        API,
        API,
        FILES,
    ]
    assert authorizations(internet) == [[secret.header], ["mine"], ["mine"]]

    issuers = probe(
        sandbox,
        f"[tls(n, n).getpeercert()['issuer'][0][0][1] for n in ['{NAME}', 'files.example.test']]",
    )
    assert (issuers[0].endswith("for sandboxes"), issuers[1]) == (True, "internet")


@pytest.mark.parametrize("is_updated", [False, True], ids=["at-create", "by-update"])
def test_the_usual_clients_trust_the_interception_without_settings(
    create, gateway, secret, internet, is_updated
):
    network = only(NAME, rules=secret.rules)
    sandbox = create(network={} if is_updated else network)
    has_node = not gateway.has_images
    if is_updated:
        cell_stdout(sandbox, "import os; os.environ['MINE'] = 'kept'")
        if has_node:
            cell_stdout(sandbox, "1", language="js")
        sandbox.update_network(network)
        assert cell_stdout(sandbox, "print(os.environ['MINE'])") == "kept"

    assert (
        cell_stdout(sandbox, f"from pip._vendor import requests; print(requests.get('{URL}').text)")
        == API
    )
    assert command_stdout(sandbox, f"curl -sS {URL}") == API
    assert command_stdout(sandbox, f"git ls-remote {URL}/repo main").startswith(COMMIT)
    sandbox.commands.run(f"pip download --disable-pip-version-check -i {URL}/simple greeter")
    if not gateway.has_images:
        assert command_stdout(sandbox, f"wget -qO- {URL}") == API
    if has_node:
        code = f"fetch('{URL}').then((reply) => reply.text()).then(console.log)"
        assert cell_stdout(sandbox, f"await {code}", language="js") == API
        assert command_stdout(sandbox, f'node -e "{code}"') == API
    found = authorizations(internet)
    assert len(found) >= 5
    assert found == [[secret.header]] * len(found)


def test_the_exact_name_wins_and_then_the_longest_wildcard(create, internet):
    patterns = ["*.example.test", "*.wild.example.test", "exact.wild.example.test"]
    rules = {pattern: header_rule(pattern, Rule=pattern)[pattern] for pattern in patterns}
    names = [NAME, "a.deep.wild.example.test", "exact.wild.example.test"]
    probe(create(network={"rules": rules}), f"[get('https://' + name) for name in {names}]")
    assert [request.headers["Rule"] for request in internet.requests] == patterns


def test_a_header_goes_only_to_the_verified_server_of_its_name(create, secret, internet):
    rules = secret.rules | {"uncertified.example.test": secret.rules[NAME]}
    sandbox = create(network={"rules": rules})
    assert command_stdout(sandbox, f"curl -sS --resolve {NAME}:443:{OTHER} {URL}") == API
    assert authorizations(internet) == [[secret.header]]

    assert "certificate is not valid: hostname mismatch" in probe(
        sandbox, "get('https://uncertified.example.test')"
    )
    assert (
        probe(sandbox, f"get('{URL}', Host='other.example.test')")
        == f"403 Refused a request to {NAME}: its Host must be that name"
    )
    assert probe(sandbox, f"get('{URL}', 'TRACE')").startswith("403")
    assert internet.requests == []

    sandbox.commands.run(f"curl -sS --request-target https://other.example.test/a {URL}")
    assert [(each.headers["Host"], each.path) for each in internet.requests] == [(NAME, "/a")]


def test_a_rule_grants_no_access(create, secret, internet):
    sandbox = create(network=only("files.example.test", rules=secret.rules))
    assert "access denied" in command_failure(sandbox, f"curl -sS --resolve {NAME}:443:{API} {URL}")
    sandbox.update_network({"deny_out": [API], "rules": secret.rules})
    assert probe(sandbox, f"get('{URL}')").startswith("403")
    assert internet.requests == []


def test_bodies_and_websockets_pass_through_a_proxy_too(create, secret, internet):
    proxy = {"address": f"{PROXY}:1080", "username": PROXY_USER, "password": PROXY_PASSWORD}
    sandbox = create(network=only(NAME, rules=secret.rules, egress_proxy=proxy))
    assert command_stdout(sandbox, f"curl -sS {URL}/zeros/20000001 | wc -c") == "20000001"
    upload = f"head -c 9000000 /dev/zero | curl -sS --data-binary @- {URL}"
    assert command_stdout(sandbox, upload) == hashlib.sha256(bytes(9000000)).hexdigest()
    head = f"GET / HTTP/1.1\r\nHost: {NAME}\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n".encode()
    steps = f"[(c := tls('{API}', '{NAME}')).sendall({head}), c.recv(999)[:12].decode(), echo(c)]"
    assert probe(sandbox, steps)[1:] == ["HTTP/1.1 101", "echo"]
    assert authorizations(internet) == [[secret.header]] * 3
    assert internet.proxied == [f"{NAME}:443"]

    sandbox.update_network(only("files.example.test"))
    assert probe(sandbox, "echo(c)") != "echo"


def test_each_request_gets_the_secrets_latest_value(create, gateway, secret, internet):
    sandbox = create(network={"rules": secret.rules})
    Secret.update(secret.name, "new\rX-Injected: 1", **gateway.options)
    assert probe(sandbox, f"get('{URL}')") == API
    assert authorizations(internet) == [["Bearer new X-Injected: 1"]]
    Secret.destroy(secret.name, **gateway.options)
    reply = probe(sandbox, f"get('{URL}')")
    assert (reply[:3], secret.name in reply.lower(), internet.requests) == ("502", True, [])
    assert reply[4:] in log_of(gateway, sandbox)


def test_a_randomized_secret_is_found_only_by_its_placeholder(create, gateway, internet):
    info = Secret.create(
        f"random-{secrets.token_hex(4)}", "value", randomized_placeholder=True, **gateway.options
    )
    sandbox = create(network={"rules": header_rule(NAME, Authorization=Secret.fill(info.name))})
    assert probe(sandbox, f"get('{URL}')").startswith("502")
    sandbox.update_network({"rules": header_rule(NAME, Authorization=Secret.fill(info))})
    assert (probe(sandbox, f"get('{URL}')"), authorizations(internet)) == (API, [["value"]])


def test_a_templates_rules_apply_to_its_sandboxes(create, internet):
    sandbox = create("limited", network={"rules": header_rule(NAME, **{"X-From": "sandbox"})})
    assert command_stdout(sandbox, f"curl -sS {URL}") == API
    assert internet.requests[0].headers.get_all("X-From") == ["template"]


def test_a_value_is_in_no_sandbox_saved_state_log_or_reply(create, gateway, secret, internet):
    sandbox = create(network={"rules": secret.rules})
    assert probe(sandbox, f"get('{URL}')") == API
    with gateway.create(sandbox.create_snapshot().snapshot_id) as copy:
        assert probe(copy, f"get('{URL}')") == API
    sandbox.pause(mode="filesystem")
    assert probe(sandbox.connect(), f"get('{URL}')") == API
    assert authorizations(internet) == [[secret.header], None, [secret.header]]

    targets = [
        "/secrets",
        f"/secrets/{secret.name}",
        "/sandboxes",
        f"/sandboxes/{sandbox.sandbox_id}/logs",
    ]
    texts = [gateway.log, command_stdout(sandbox, "env; cat /etc/host-certificates/egress*")]
    texts += [gateway.call("GET", target).text for target in targets]
    assert [text for text in texts if secret.value in text or "PRIVATE KEY" in text] == []
    files = list(gateway.state_dir.glob("images/records.db*"))
    assert files != []
    assert [path for path in files if secret.value.encode() in path.read_bytes()] == []


def test_a_get_is_repeated_if_the_server_was_closing_the_kept_connection(create, secret):
    sandbox = create(network={"rules": secret.rules})
    assert command_stdout(sandbox, f"curl -sS {URL}/last; curl -sS {URL}") == API * 2


def test_a_late_hello_still_gets_its_header(create, secret, internet):
    sandbox = create(network={"rules": secret.rules})
    code = f"""
import socket, ssl, time
connection = socket.create_connection(("{NAME}", 443))
time.sleep(2.2)  # longer than the gateway waits for other clients to speak
connection = ssl.create_default_context().wrap_socket(connection, server_hostname="{NAME}")
connection.sendall(b"GET / HTTP/1.1\\r\\nHost: {NAME}\\r\\n\\r\\n")
connection.recv(1)
"""
    cell_stdout(sandbox, code)
    assert authorizations(internet) == [[secret.header]]


def test_a_value_is_trimmed_and_must_be_one_line(create, gateway, secret, internet):
    sandbox = create(
        network={"rules": header_rule(NAME, Authorization=f"<{Secret.fill(secret.name)}>")}
    )
    Secret.update(secret.name, "\ufeff saved\r\n", **gateway.options)
    assert (probe(sandbox, f"get('{URL}')"), authorizations(internet)) == (API, [["<saved>"]])
    Secret.update(secret.name, "one\ntwo", **gateway.options)
    assert probe(sandbox, f"get('{URL}')").endswith(f"the secret {secret.name} has several lines")
