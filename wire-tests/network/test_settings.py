"""The places where network rules are given, and the rules that are refused."""

import subprocess

import pytest
from e2b import BuildException, Template

import cellrun
from harness.gateway import gateway_command
from harness.internet import API, FILES
from harness.mcp import over_stdio, text_of, with_client
from harness.probes import EVERYTHING, header_rule
from harness.server import TempEnvironment

# Prints the address of the allowed site, and then that the other name is unknown.
TWO_REQUESTS = """
import urllib.request
for name in "api", "files":
    try:
        print(urllib.request.urlopen(f"http://{name}.example.test").read().decode())
    except OSError as error:
        print(type(error.reason).__name__)
"""
ONLY_THE_FIRST = f"{API}\ngaierror\n"


@pytest.mark.parametrize(
    ("network", "message"),
    [
        ({"allowOut": ["pypi.org"]}, "denyOut must have 0.0.0.0/0"),
        ({"allowOut": ["https://pypi.org"], "denyOut": [EVERYTHING]}, "no scheme or path"),
        ({"allowOut": ["bücher.example"], "denyOut": [EVERYTHING]}, "Punycode"),
        ({"allowOut": ["a.test:0"], "denyOut": [EVERYTHING]}, "is not an address"),
        ({"allowOut": ["10.0.0.0/33"]}, "is not an address"),
        ({"allowOut": ["203.0.113.300"], "denyOut": [EVERYTHING]}, "is not an address"),
        ({"allowOut": ["1.1.1.1-1.1.1.9"], "denyOut": [EVERYTHING]}, "is not an address"),
        ({"denyOut": ["2001:db8::/999"]}, "is not an address"),
        ({"rules": header_rule("a.test", A="b", a="c")}, "given twice"),
        ({"rules": header_rule("a.test", A="${E2B.secret.key}")}, "has the form"),
        ({"allowOut": "pypi.org"}, "array of strings"),
        ({"denyOut": ["pypi.org"]}, "put them in allowOut"),
        ({"denyOut": ["1.1.1.1"] * 257}, "256 entries at most"),
        ({"denyOuts": [EVERYTHING]}, "denyOuts is not a setting"),
        ({"dnsServers": ["dns.example"]}, "an IPv4 address"),
        ({"rules": header_rule("*", A="b")}, "is not a host name"),
        ({"rules": header_rule("a.test", Host="b")}, "cannot set Host"),
        ({"rules": header_rule("a.test", **{"A: b\r\nC": "d"})}, "not the name of a header"),
        ({"rules": header_rule("a.test", A="${e2b.identity.tokens.aws}")}, "identity tokens"),
        ({"egressProxy": {"address": "socks5://a.test:1080"}}, "no scheme or credentials"),
    ],
)
def test_bad_rules_are_refused_at_create_and_at_an_update(plain_gateway, network, message):
    created = plain_gateway.call("POST", "/v2/sandboxes", {"network": network})
    with plain_gateway.create() as sandbox:
        updated = plain_gateway.call("PUT", f"/sandboxes/{sandbox.sandbox_id}/network", network)
    for reply in (created, updated):
        assert (reply.status, message in reply.text) == (400, True), reply.text


def test_identity_tokens_are_refused_by_name(plain_gateway):
    body = {"iam": {"tokens": {"aws": {"audience": "sts", "tokenType": "JWT-SVID"}}}}
    reply = plain_gateway.call("POST", "/v2/sandboxes", body)
    assert (reply.status, "iam.tokens: identity tokens" in reply.text) == (400, True)


def test_a_paused_sandboxs_rules_cannot_be_updated(plain_gateway):
    with plain_gateway.create() as sandbox:
        sandbox.pause()
        assert (
            plain_gateway.call("PUT", f"/sandboxes/{sandbox.sandbox_id}/network", {}).status == 409
        )


def test_a_bad_allow_list_for_clients_stops_the_start(build):
    command = gateway_command(build, "--client-allow-out=https://pypi.org")
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "no scheme or path" in done.stderr) == (2, True)


def test_cellrun_mcp_takes_an_allow_list(build, internet):
    async def scenario(client):
        assert await text_of(client, "run_code", code=TWO_REQUESTS) == ONLY_THE_FIRST

    environment = TempEnvironment()
    del environment.env["RES_OPTIONS"]
    target = over_stdio(build, environment, "--allow-out", "pypi.org, API.example.test")
    internet.inside(with_client, target, scenario)
    environment.remove()


def test_a_session_takes_an_allow_list(build, internet):
    with (
        internet.gateway(build, "--pool=0") as gateway,
        cellrun.Session(
            gateway.url, api_key=gateway.key, allow_out=["api.example.test"]
        ) as session,
    ):
        assert session.run(TWO_REQUESTS).stdout == ONLY_THE_FIRST


@pytest.mark.release_only
def test_a_build_has_the_rules_of_the_default_template(build, internet, small_state):
    network = {"allowOut": [f"{API}/32"], "denyOut": [EVERYTHING]}
    templates = {"base": {"network": network}}
    with internet.gateway(
        build, "--pool=0", f"--state-dir={small_state}", templates=templates
    ) as gateway:
        gateway.build(Template().from_image("small").run_cmd(f": </dev/tcp/{API}/8000"), "allowed")
        with pytest.raises(BuildException):
            gateway.build(Template().from_image("small").run_cmd(f": </dev/tcp/{FILES}/8000"), "no")
