"""Tests of the gateway's certificates, its domain, and the state directory that holds its CA."""

import os
import re
import shutil
import socket
import ssl
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.gateway import cell_stdout, checked_gateway, gateway_command
from harness.prerequisites import require_root
from harness.previews import Preview, start_web_app
from harness.server import RECENT_NODE
from harness.unprivileged import copy_build_for_other_user
from harness.waiting import TIMEOUT_S

STATE_VERSION_1 = Path(__file__).parent / "fixtures/state-1"


def openssl(*arguments):
    return subprocess.run(["openssl", *arguments], capture_output=True, text=True)


def make_certificate(stem, names, *more):
    """Writes STEM.pem and STEM.key, and returns the two paths. `names` is a subjectAltName."""
    paths = stem.with_suffix(".pem"), stem.with_suffix(".key")
    made = openssl(
        *("req", "-x509", "-newkey", "ec", "-pkeyopt", "group:P-256", "-noenc", "-out", paths[0]),
        *("-keyout", paths[1], "-subj", f"/O={stem.name}", "-addext", f"subjectAltName={names}"),
        *more,
    )
    assert made.returncode == 0, made.stderr
    return paths


def ca_of(gateway):
    return Path(gateway.variables["SSL_CERT_FILE"]).with_name("ca.pem")


def is_healthy(gateway, host, roots):
    return Preview(gateway, host, roots).call("GET", "/health").status == 200


def refusal_of(build, *arguments):
    command = gateway_command(build, "--python", sys.executable, *arguments)
    done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_S)
    assert (done.returncode != 0, done.stdout) == (True, "")
    return done.stderr


# The gateway's own CA.


def test_curl_python_and_node_trust_a_preview_with_the_printed_variables(gateway, sandbox):
    start_web_app(sandbox)
    url = f"https://{sandbox.get_host(8000)}/hello"
    commands = [
        ("curl", "-sS", url),
        (sys.executable, "-c", f"import requests; print(requests.get('{url}').text)"),
        (sys.executable, "-c", f"import httpx; print(httpx.get('{url}').text)"),
        (sys.executable, "-c", f"import urllib.request as u; print(u.urlopen('{url}').read())"),
        (RECENT_NODE, "-e", f"fetch('{url}').then((r) => r.text()).then(console.log)"),
    ]
    for command in commands:
        assert "GET /hello HTTP/1.1" in gateway.run_client(*command), command


def test_an_sdk_that_knows_only_the_domain_works_over_tls(gateway):
    program = """
import os
del os.environ["E2B_API_URL"], os.environ["E2B_SANDBOX_URL"]
from e2b_code_interpreter import Sandbox
with Sandbox.create() as sandbox:
    sandbox.files.write("n", "6" * 3_000_000)
    print(sandbox.run_code("int(open('n').read(1)) * 7").text, sandbox.commands.run("wc -c n").stdout)
    print(sandbox.download_url("n").replace(sandbox.sandbox_id, "ID"))
"""
    assert gateway.run_client(sys.executable, "-c", program).startswith(
        f"42 3000000 n\n\nhttps://49983-ID.cellrun.localhost:{gateway.port}/files?"
    )


@pytest.mark.parametrize(
    ("names", "is_allowed"),
    [
        ("DNS:a.cellrun.localhost", True),
        ("DNS:example.com", False),
        ("DNS:notcellrun.localhost", False),
        ("IP:127.0.0.1", False),
        ("IP:::1", False),
    ],
)
def test_the_ca_can_vouch_only_for_its_domain(gateway, tmp_path, names, is_allowed):
    ca = ca_of(gateway)
    signed, _ = make_certificate(
        tmp_path / "forged", names, "-CA", ca, "-CAkey", ca.with_name("ca-key.pem")
    )
    verdict = openssl("verify", "-CAfile", ca, signed)
    assert (verdict.returncode == 0, "subtree violation" in verdict.stderr) == (
        is_allowed,
        not is_allowed,
    )


def test_the_state_directory_and_the_key_are_private(gateway):
    state = gateway.environment.home / ".local/state/cellrun"
    key = state / "tls/cellrun.localhost/ca-key.pem"
    assert [stat.S_IMODE(path.stat().st_mode) for path in (state, key)] == [0o700, 0o600]
    assert str(ca_of(gateway)) in gateway.log
    assert "PRIVATE" not in Path(gateway.variables["SSL_CERT_FILE"]).read_text()


def test_gateways_that_start_together_or_later_share_one_ca(build, tmp_path):
    def ca_that_serves(_):
        with checked_gateway(build, "--pool=0", env={"XDG_STATE_HOME": str(tmp_path)}) as gateway:
            assert ca_of(gateway).is_relative_to(tmp_path / "cellrun")
            assert is_healthy(gateway, "api.cellrun.localhost", ca_of(gateway))
            return ca_of(gateway).read_text()

    with ThreadPoolExecutor(2) as pool:
        assert len(set(pool.map(ca_that_serves, range(3)))) == 1


def test_the_bundle_keeps_every_other_root_once(build, tmp_path):
    def roots_in(path):
        text = Path(path).read_text()
        return sorted("".join(b.split()) for b in re.findall(r"BEGIN[^-]*-----([^-]*)-", text))

    company, key = make_certificate(tmp_path / "company", "DNS:company.test")
    company.write_text((company.read_text() + key.read_text()).replace("\n", "\r\n"))
    env = {"NODE_EXTRA_CA_CERTS": str(company)}
    for _ in range(2):  # the second start has the variables that the first one printed
        with checked_gateway(
            build, "--pool=0", "--state-dir", tmp_path / "a b", env=env
        ) as gateway:
            env = gateway.variables
            roots = roots_in(env["SSL_CERT_FILE"])
            system = roots_in("/etc/ssl/certs/ca-certificates.crt")
            assert {*system, *roots_in(ca_of(gateway))} <= set(roots)
            assert len(set(roots_in(company)) & set(roots)) == 1  # the certificate, not the key
            assert len(set(roots)) == len(roots)


def test_a_later_start_neither_takes_roots_from_a_bundle_nor_keeps_a_deleted_ca(build, tmp_path):
    def start(env):
        with checked_gateway(build, "--pool=0", "--state-dir", tmp_path, env=env) as gateway:
            return gateway.variables, ca_of(gateway)

    company, _ = make_certificate(tmp_path / "company", "DNS:company.test")
    first, ca = start({"SSL_CERT_FILE": str(company)})
    start({})
    assert company.read_text() in Path(first["SSL_CERT_FILE"]).read_text()

    old_ca = ca.read_text()
    ca.with_name("ca-key.pem").unlink()
    bundle = Path(start(first)[0]["SSL_CERT_FILE"]).read_text()
    assert [root in bundle for root in (company.read_text(), ca.read_text(), old_ca)] == [
        True,
        True,
        False,
    ]


def test_under_sudo_the_calling_user_can_read_the_bundle(build):
    require_root()
    private_run = (
        "unshare",
        "-m",
        "sh",
        "-c",
        'mount -t tmpfs none /run && umask 77 && exec "$@"',
        "sh",
    )
    with checked_gateway(
        build, "--pool=0", env={"SUDO_UID": "65534"}, prefix=private_run
    ) as gateway:
        as_nobody = "nsenter", "-m", "-t", str(gateway.process.pid), "-S", "65534", "-G", "65534"
        bundle = subprocess.check_output(
            [*as_nobody, "cat", gateway.variables["SSL_CERT_FILE"]], text=True
        )
        assert next(gateway.environment.home.rglob("ca.pem")).read_text() in bundle


def test_a_state_directory_of_version_1_opens_with_its_ca(build, tmp_path):
    state = shutil.copytree(STATE_VERSION_1, tmp_path / "state")
    with checked_gateway(
        build, "--pool=0", "--domain=fixture.test", "--state-dir", state
    ) as gateway:
        assert is_healthy(gateway, "api.fixture.test", STATE_VERSION_1 / "tls/fixture.test/ca.pem")


def test_a_ca_that_is_about_to_expire_is_replaced(build, tmp_path):
    old, key = make_certificate(tmp_path / "old", "DNS:cellrun.localhost", "-days", "1")
    (stored := tmp_path / "tls/cellrun.localhost").mkdir(parents=True)
    (stored / "ca-key.pem").write_text(key.read_text() + old.read_text())
    with checked_gateway(build, "--pool=0", "--state-dir", tmp_path) as gateway:
        assert "replacing the CA" in gateway.log
        assert is_healthy(gateway, "cellrun.localhost", ca_of(gateway))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [("version", "2\n", "later release"), ("tls/fixture.test/ca-key.pem", "x", "is damaged")],
)
def test_state_that_cannot_be_read_is_refused_and_left_alone(build, tmp_path, name, text, message):
    state = shutil.copytree(STATE_VERSION_1, tmp_path / "state")
    (state / name).write_text(text)
    assert message in refusal_of(build, "--domain=fixture.test", "--state-dir", state)
    assert (state / name).read_text() == text


def test_a_path_may_start_with_a_tilde(build):
    with checked_gateway(build, "--pool=0", "--state-dir=~/state") as gateway:
        assert ca_of(gateway).is_relative_to(gateway.environment.home / "state")


def test_without_a_writable_home_the_ca_is_temporary(build):
    with checked_gateway(build, "--pool=0", env={"HOME": "/proc/nowhere"}) as gateway:
        assert "only as long as this gateway" in gateway.log
        assert is_healthy(gateway, "api.cellrun.localhost", ca_of(gateway))


@pytest.mark.release_only
def test_without_root_previews_work_and_a_shared_folder_hides_the_state(build):
    copy, options = copy_build_for_other_user(build)
    home = options["environment"].home
    home.chmod(0o777)
    templates = {"base": {"folders": [str(home)]}}
    with checked_gateway(
        copy, "--pool=0", templates=templates, user="nobody", **options
    ) as gateway:
        state = home / ".local/state/cellrun"
        sandbox = gateway.create("base")
        assert cell_stdout(sandbox, f"import os; print(os.listdir('{state}'))") == "[]"
        assert (state / "tls").exists()
        sandbox.run_code(
            "from http.server import *; import threading\n"
            "server = HTTPServer(('127.0.0.1', 8000), SimpleHTTPRequestHandler)\n"
            "threading.Thread(target=server.serve_forever).start()"
        )
        assert (
            Preview(gateway, sandbox.get_host(8000), ca_of(gateway)).call("GET", "/").status == 200
        )


# A team's own domain.


def test_a_teams_certificate_is_served_and_read_again_when_it_changes(build, tmp_path):
    certificate, key = make_certificate(tmp_path / "first", "DNS:*.sbx.example.test")
    first = shutil.copy(certificate, tmp_path / "kept.pem")
    arguments = "--domain", " *.Sbx.Example.TEST.:443", "--tls-cert", certificate, "--tls-key", key
    with checked_gateway(build, "--pool=0", *arguments) as gateway:
        assert "SSL_CERT_FILE" not in gateway.variables
        assert not (gateway.environment.home / ".local").exists()
        sandbox = gateway.create()
        start_web_app(sandbox)
        assert sandbox.get_host(80) == f"80-{sandbox.sandbox_id}.sbx.example.test"
        assert Preview(gateway, sandbox.get_host(8000), first).call("GET", "/").status == 200

        second, second_key = make_certificate(tmp_path / "second", "DNS:*.sbx.example.test")
        shutil.copy(second, certificate)
        assert is_healthy(gateway, "api.sbx.example.test", first)  # the key does not match yet
        second_key.rename(key)
        assert is_healthy(gateway, "api.sbx.example.test", second)


def test_a_shared_folder_does_not_show_the_teams_key(build, tmp_path):
    tmp_path.chmod(0o755)
    certificate, key = make_certificate(tmp_path / "team", "DNS:*.cellrun.localhost")
    key.chmod(0o644)
    arguments = "--pool=0", "--tls-cert", certificate, "--tls-key", key
    with checked_gateway(
        build, *arguments, templates={"base": {"folders": [str(tmp_path)]}}
    ) as gateway:
        files = gateway.create("base").files
        assert (files.read(str(certificate)), files.read(str(key))) == (certificate.read_text(), "")


def test_a_certificate_for_another_domain_gets_a_warning(build, tmp_path):
    certificate, key = make_certificate(tmp_path / "other", "DNS:*.example.test")
    with checked_gateway(build, "--pool=0", "--tls-cert", certificate, "--tls-key", key) as gateway:
        assert "is not a certificate for *.cellrun.localhost" in gateway.log


def test_unusable_tls_files_are_refused_by_name(build, tmp_path):
    certificate, key = make_certificate(tmp_path / "one", "DNS:a.test")
    _, other_key = make_certificate(tmp_path / "two", "DNS:a.test")
    openssl("pkey", "-in", key, "-aes128", "-passout", "pass:word", "-out", tmp_path / "locked")
    assert "given together" in refusal_of(build, "--tls-cert", certificate)
    assert "No such file" in refusal_of(build, "--tls-cert", tmp_path / "no", "--tls-key", key)
    for bad in (other_key, tmp_path / "locked", certificate):
        assert "--tls-key" in refusal_of(build, "--tls-cert", certificate, "--tls-key", bad)


@pytest.mark.parametrize(
    "domain",
    ["localhost", "https://a.test", "10.0.0.1", "a..test", "bücher.test", "a.test,DNS:b.c"],
)
def test_a_domain_that_cannot_work_is_refused(build, domain):
    assert "is not a domain name" in refusal_of(build, "--domain", domain)


# Connections.


def test_failed_and_silent_handshakes_are_closed_and_harm_nobody(build):
    with checked_gateway(build, "--pool=0", "--header-timeout=0.3s") as gateway:
        for start in (b"", b"\x16", b"\x16\x03\x01\x00\x04oops"):
            with socket.create_connection((gateway.host, gateway.port), TIMEOUT_S) as connection:
                connection.sendall(start)
                assert len(connection.makefile("rb").read()) < 10  # at most an alert
        with pytest.raises(ssl.SSLCertVerificationError):
            is_healthy(gateway, "api.cellrun.localhost", "/etc/ssl/certs/ca-certificates.crt")
        assert is_healthy(gateway, "api.cellrun.localhost", ca_of(gateway))

        # The gateway must also stop cleanly while these are open.
        preview = Preview(gateway, "api.cellrun.localhost", ca_of(gateway))
        with preview.open_socket(), socket.create_connection((gateway.host, gateway.port)):
            gateway.stop()


@pytest.mark.release_only
@pytest.mark.parametrize(("sources", "verdict"), [("files", "missing"), ("files myhostname", "ok")])
def test_doctor_says_whether_names_under_localhost_resolve(build, tmp_path, sources, verdict):
    require_root()
    (tmp_path / "nsswitch.conf").write_text(f"passwd: files\ngroup: files\nhosts: {sources}\n")
    script = f'mount --bind {tmp_path}/nsswitch.conf /etc/nsswitch.conf && exec "$@"'
    command = ["unshare", "-m", "sh", "-c", script, "sh", build / "cellrun", "doctor"]
    env = {"PATH": os.defpath, "HOME": str(tmp_path)}
    report = subprocess.run(command, env=env, capture_output=True, text=True).stdout
    assert re.search(rf"^previews +{verdict} ", report, re.MULTILINE), report
    assert ("libnss-myhostname" in report) == (verdict == "missing")
