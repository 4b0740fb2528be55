"""Where a sandbox may connect: allowOut, denyOut, egressProxy and update_network."""

import signal

import psutil
import pytest
from e2b import SandboxException

from harness.gateway import cell_stdout, command_failure, command_stdout
from harness.internet import (
    API,
    FILES,
    HOST,
    LAN,
    OTHER,
    PRIVATE,
    PROXY,
    PROXY_ONLY_NAME,
    PROXY_PASSWORD,
    PROXY_USER,
)
from harness.probes import log_of, only, probe
from harness.waiting import wait_until

SOCKS = {"address": f"{PROXY}:1080", "username": PROXY_USER, "password": PROXY_PASSWORD}


def test_a_deny_list_closes_its_ranges_and_allow_beats_deny(create, internet):
    sandbox = create(network={"deny_out": ["203.0.113.0/30", OTHER], "allow_out": [FILES]})
    results = probe(sandbox, f"[[tcp(a), udp(a)] for a in {[API, FILES, OTHER, PROXY]}]")
    refused = [
        "ConnectionRefusedError(111, 'Connection refused')",
        "PermissionError(1, 'Operation not permitted')",
    ]
    assert results == [refused, ["echo", "sent"], refused, ["echo", "sent"]]
    assert probe(sandbox, "get('https://files.example.test/')") == FILES
    assert probe(sandbox, "get('http://api.example.test/')").startswith(
        "403 Refused TCP to api.example.test:80"
    )
    assert internet.take_datagrams() == [FILES, PROXY]


def test_an_allow_list_takes_names_wildcards_and_ports(create):
    allowed = [
        " API.Example.Test. ",
        "*.wild.example.test",
        "files.example.test:8000",
        "in-hosts.example.test",
    ]
    sandbox = create(network=only(*allowed))
    urls = [
        "http://api.example.test",
        "https://API.example.test",
        "https://a.deep.wild.example.test",
        "http://in-hosts.example.test",
    ]
    assert probe(sandbox, f"[get(url) for url in {urls}]") == [API, API, OTHER, FILES]
    assert probe(sandbox, "tcp('files.example.test')") == "echo"
    assert probe(sandbox, "tcp('api.example.test')") != "echo"
    assert probe(sandbox, "get('http://files.example.test')").startswith("403")


def test_under_an_allow_list_no_other_name_or_datagram_leaves(create, internet):
    sandbox = create(network=only("api.example.test", "*.wild.example.test"))
    names = [
        "other.example.test",
        "wild.example.test",
        "xapi.example.test",
        "api.example.test.evil.test",
    ]
    assert all("gaierror" in each for each in probe(sandbox, f"[resolve(n) for n in {names}]"))
    assert "gaierror" not in probe(sandbox, "resolve('data.wild.example.test')")
    assert probe(sandbox, f"get('http://{API}', Host='other.example.test')").startswith("403")
    assert "Refused" in probe(sandbox, "tcp('10.0.2.3', 53)")
    probe(sandbox, f"[udp(a) for a in ['{API}', '10.0.2.2', '10.0.2.3', 'api.example.test']]")
    assert probe(sandbox, "get('http://api.example.test')") == API
    assert (set(internet.queries), internet.take_datagrams()) == ({"api.example.test"}, [])


def test_an_allowed_name_leads_to_its_own_address_whichever_was_asked_for(create, internet):
    sandbox = create(network=only("api.example.test"))
    assert probe(sandbox, f"get('http://{OTHER}', Host='api.example.test')") == API
    assert (
        command_stdout(
            sandbox, f"curl -sS --resolve api.example.test:443:{OTHER} https://api.example.test"
        )
        == API
    )
    assert [request.address for request in internet.requests] == [API, API]


def test_no_rule_opens_the_host_or_a_range_that_the_template_closes(create, internet):
    names = [f"{kind}.example.test" for kind in ("private", "host", "loopback")]
    addresses = [PRIVATE, HOST, "10.0.2.2"]
    network = only("*", "*:8000", *addresses, "127.0.0.1", dns_servers=addresses)
    sandbox = create("lan", network=network)
    for reply in probe(sandbox, f"[get('http://' + name) for name in {names}]"):
        assert "is not in the template's allowed_networks" in reply
    assert "echo" not in probe(sandbox, f"[tcp(host) for host in {names + addresses}]")
    probe(sandbox, f"[[udp(a), get('http://' + a)] for a in {addresses}]")
    assert probe(sandbox, "get('http://lan.example.test')") == LAN
    assert ([request.address for request in internet.requests], internet.take_datagrams()) == (
        [LAN],
        [],
    )

    for host in [*names, PRIVATE, HOST, "127.0.0.1"]:
        sandbox.update_network({"egress_proxy": SOCKS | {"address": f"{host}:1080"}})
        assert "allowed_networks" in probe(sandbox, "get('http://api.example.test')")
    assert internet.proxied == []


def test_a_socket_bound_to_the_interface_gets_no_further(create, internet):
    sandbox = create(network=only("api.example.test"))
    code = f"""
import contextlib, socket
for kind, address in [(socket.SOCK_DGRAM, ("{OTHER}", 8000)), (socket.SOCK_STREAM, ("{OTHER}", 80))]:
    with contextlib.suppress(OSError), socket.socket(type=kind) as bound:
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"tap0")
        bound.settimeout(0.2)
        bound.connect(address)
        bound.send(b"GET / HTTP/1.0\\r\\n\\r\\n")
"""
    cell_stdout(sandbox, code)
    assert probe(sandbox, "get('http://api.example.test')") == API
    assert ([request.address for request in internet.requests], internet.take_datagrams()) == (
        [API],
        [],
    )


def test_root_can_neither_change_the_rules_nor_send_raw_packets(create, gateway):
    sandbox = create(network=only("api.example.test"))
    code = """
import socket, struct
def message(kind, flags=0, subsystem=0):
    return struct.pack("=IHHIIBB", 20, kind, 1 | flags, 0, 0, 0, 0) + struct.pack("!H", subsystem)
netfilter = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, 12)
netfilter.send(message(16, 0, 10) + message(10 << 8 | 2, 4) + message(17, 0, 10))  # flush ruleset
print(struct.unpack_from("i", netfilter.recv(999), 16)[0])
for family in (socket.AF_PACKET, socket.AF_INET):
    try:
        socket.socket(family, socket.SOCK_RAW, socket.IPPROTO_RAW)
    except OSError as error:
        print(-error.errno)
"""
    sandbox.files.write("/tmp/attempt.py", code)
    user = "root" if gateway.has_images else "user"
    assert command_stdout(sandbox, "python3 /tmp/attempt.py", user=user).split() == ["-1"] * 3
    assert "Refused" in probe(sandbox, f"tcp('{OTHER}')")


def test_nothing_passes_while_the_gateway_does_not_answer(create, gateway, internet):
    sandbox = create(network=only("api.example.test"))
    loop = f"while :; do curl -s -m 0.1 -H 'Host: other.example.test' http://{OTHER}; echo >>tries; done # {sandbox.sandbox_id}"
    sandbox.commands.run(loop, background=True)
    wait_until(lambda: sandbox.files.exists("tries"), "the loop runs")
    shell = next(
        each for each in psutil.process_iter(["cmdline"]) if loop in (each.info["cmdline"] or ())
    )
    with open(f"/proc/{shell.pid}/cwd/tries") as tries:
        gateway.process.send_signal(signal.SIGSTOP)
        try:
            count = len(tries.read())
            wait_until(lambda: tries.seek(0, 2) >= count + 3, "it has tried again")
        finally:
            gateway.process.send_signal(signal.SIGCONT)
    assert internet.requests == []


def test_a_refusal_says_why_and_is_logged_once(create, gateway):
    sandbox = create(network=only("api.example.test"))
    for _ in range(2):
        assert (
            probe(sandbox, f"get('http://{OTHER}')")
            == f"403 Refused TCP to {OTHER}:80: the network rules do not allow it"
        )
        assert "access denied" in command_failure(
            sandbox, f"curl -sS --resolve files.example.test:443:{FILES} https://files.example.test"
        )
        probe(sandbox, f"[resolve('pypi.example.test'), tcp('{OTHER}'), udp('{OTHER}')]")
    expected = [
        f"Refused TCP to {OTHER}:80",
        "Refused TCP to files.example.test:443",
        "Refused DNS for pypi.example.test",
        f"Refused TCP to {OTHER}:8000",
        f"Refused UDP to {OTHER}:8000",
    ]

    def refusals():
        return sorted(
            line.partition(": ")[0] for line in log_of(gateway, sandbox) if "Refused" in line
        )

    wait_until(lambda: refusals() == sorted(expected), refusals)


def test_a_server_that_cannot_be_reached_is_told_from_a_refusal(create, gateway):
    sandbox = create(network=only("api.example.test:81"))
    assert "echo" not in probe(sandbox, "tcp('api.example.test', 81)")
    assert "Cannot connect to api.example.test:81: Connection refused" in log_of(gateway, sandbox)


def test_large_bodies_and_half_closes_pass_whole(create):
    sandbox = create(network=only("api.example.test", "api.example.test:8000"))
    assert (
        command_stdout(sandbox, "curl -sS https://api.example.test/zeros/30000001 | wc -c")
        == "30000001"
    )
    code = """
import os, socket, threading
data = os.urandom(9 << 20)
with socket.create_connection(("api.example.test", 8000)) as connection:
    threading.Thread(target=lambda: (connection.sendall(data), connection.shutdown(socket.SHUT_WR))).start()
    print(connection.makefile("rb").read() == data)
"""
    assert cell_stdout(sandbox, code) == "True"


def test_a_sandbox_has_a_limit_on_connections(create, gateway):
    sandbox = create(network=only("api.example.test:8000"))
    opened = "[socket.create_connection(('api.example.test', 8000)) for _ in range(512)]"
    assert probe(sandbox, f"echo((held := {opened})[-1])") == "echo"
    assert probe(sandbox, "tcp('api.example.test')") != "echo"
    assert any("512 connections at most" in line for line in log_of(gateway, sandbox))


# Changing the rules.


@pytest.mark.parametrize(
    "first", [{}, only("*:8000", "203.0.113.0/24")], ids=["open", "allow-list"]
)
def test_an_update_cuts_only_the_connections_that_it_no_longer_allows(create, first):
    sandbox = create(network=first)
    hosts = [API, "api.example.test", FILES, "files.example.test"]
    opening = f"[echo(each) for each in globals().setdefault('held', [socket.create_connection((h, 8000), 20) for h in {hosts}])]"
    assert probe(sandbox, opening) == ["echo"] * 4
    sandbox.update_network(only(FILES))
    results = probe(sandbox, "[echo(each) for each in held]")
    assert ["Connection" in result for result in results[:2]] + results[2:] == [
        True,
        True,
        "echo",
        "echo",
    ]

    sandbox.update_network({})
    assert probe(sandbox, f"[tcp('{API}'), resolve('api.example.test')]") == ["echo", API]


def test_an_update_gives_a_network_to_a_sandbox_that_had_none(create):
    sandbox = create(allow_internet_access=False)
    sandbox.update_network({"allow_internet_access": False})
    assert "unreachable" in probe(sandbox, f"tcp('{API}')")
    sandbox.update_network(only("api.example.test"))
    assert probe(sandbox, "get('https://api.example.test')") == API
    sandbox.update_network({})
    assert probe(sandbox, f"[tcp('{OTHER}'), tcp('{PRIVATE}') == 'echo']") == ["echo", False]
    sandbox.update_network({"allow_internet_access": False})
    assert "Refused" in probe(sandbox, f"tcp('{OTHER}')")
    assert sandbox.get_info().allow_internet_access is False


def test_rules_last_through_pauses_and_forks(create, gateway):
    sandbox = create()
    sandbox.update_network(only("api.example.test"))
    check = f"[get('http://api.example.test'), 'Refused' in tcp('{OTHER}')]"
    for mode in ("full", "filesystem"):
        sandbox.pause(mode=mode)
        with pytest.raises(SandboxException, match="409"):
            sandbox.update_network({})
        assert probe(sandbox.connect(), check) == [API, True]
    with sandbox.fork()[0] as copy:
        assert probe(copy, check) == [API, True]
    assert sandbox.get_info().network["allow_out"] == ["api.example.test"]


def test_a_sandbox_can_narrow_its_templates_rules_but_not_widen_them(create):
    sandbox = create("limited")
    check = f"[get('https://api.example.test'), get('https://files.example.test'), tcp('{OTHER}')]"
    assert probe(sandbox, check)[:2] == [API, FILES]
    sandbox.update_network(only("api.example.test", "other.example.test", OTHER))
    results = probe(sandbox, check)
    assert (results[0], "gaierror" in results[1], "Refused" in results[2]) == (API, True, True)
    assert "gaierror" in probe(sandbox, "resolve('other.example.test')")


# egressProxy.


def test_a_proxy_carries_the_tcp_that_the_rules_allow(create, gateway, internet):
    sandbox = create(network=only("api.example.test", FILES, egress_proxy=SOCKS))
    results = probe(
        sandbox, f"[get('https://api.example.test'), tcp('{FILES}'), tcp('{OTHER}') == 'echo']"
    )
    assert results == [API, "echo", False]
    assert internet.proxied == ["api.example.test:443", f"{FILES}:8000"]
    assert internet.queries == ["api.example.test"]
    info = gateway.call("GET", f"/sandboxes/{sandbox.sandbox_id}").json
    assert info["network"]["egressProxy"] == {"address": SOCKS["address"], "username": PROXY_USER}


@pytest.mark.parametrize("name", ["private", "host", "loopback"])
def test_a_proxy_is_not_asked_for_a_name_with_a_blocked_address(create, gateway, internet, name):
    sandbox = create(network=only("*.example.test", egress_proxy=SOCKS))
    assert probe(sandbox, f"get('http://{name}.example.test')").startswith("403 ")
    assert "allowed_networks" in log_of(gateway, sandbox)[-1]
    assert (internet.proxied, internet.requests) == ([], [])


@pytest.mark.parametrize("name", ["mixed", "many"])
def test_a_proxy_gets_the_public_address_of_a_name_with_a_private_one_too(create, internet, name):
    sandbox = create(network=only("*.example.test", egress_proxy=SOCKS))
    reached = probe(sandbox, f"get('http://{name}.example.test')")
    assert (reached.startswith("203.0.113."), internet.proxied) == (True, [f"{reached}:80"])


def test_a_proxy_gets_a_name_that_the_host_cannot_resolve(create, internet):
    sandbox = create(network=only(PROXY_ONLY_NAME, egress_proxy=SOCKS))
    assert probe(sandbox, f"get('http://{PROXY_ONLY_NAME}')") == FILES
    assert internet.proxied == [f"{PROXY_ONLY_NAME}:80"]


def test_a_proxy_that_fails_lets_nothing_pass(create, gateway, internet):
    sandbox = create()
    with_tls = SOCKS | {"address": "proxy.example.test:1081"}
    target = f"/sandboxes/{sandbox.sandbox_id}/network"
    for proxy, reply in [
        (SOCKS | {"password": "wrong"}, "502 "),
        (SOCKS | {"address": f"{PROXY}:1"}, "502 "),
        (with_tls | {"tls": {"enabled": True, "serverName": "else.test"}}, "502 "),
        (with_tls | {"tls": {"enabled": True, "caCert": internet.ca_path.read_text()}}, API),
    ]:
        assert gateway.call("PUT", target, {"egressProxy": proxy}).status == 204
        assert probe(sandbox, f"get('http://{API}')").startswith(reply)
    assert len(internet.requests) == len(internet.proxied) == 1


def test_a_name_has_the_same_stand_in_address_in_every_sandbox(create):
    first, second = (create(network=only("*.example.test")) for _ in "ab")
    api, files = "resolve('api.example.test')", "resolve('files.example.test')"
    assert probe(first, f"[{api}, {files}]") == probe(second, f"[{files}, {api}]")[::-1]


def test_the_log_says_when_it_is_the_template_that_refuses_a_name(create, gateway):
    sandbox = create("limited", network=only("other.example.test"))
    probe(sandbox, "resolve('other.example.test')")
    assert log_of(gateway, sandbox)[-1].endswith("is not in the template's allowOut")
