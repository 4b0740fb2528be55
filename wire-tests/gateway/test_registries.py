"""Tests that sandboxes get the host's registry settings and CA files, but not its credentials.

The registry is a mock that runs inside the sandbox, on the sandbox's own loopback.
"""

import json
import os
import re
import subprocess

import pytest

from harness import server
from harness.gateway import cell_stdout, checked_gateway
from harness.packages import make_npm_package, make_wheel, upload
from harness.prerequisites import require_root

URL = "https://127.0.0.1:8443"
SECRET = "hunter2"
URL_WITH_PASSWORD = URL.replace("//", f"//me:{SECRET}@")

SERVE_REGISTRY = """
import functools, http.server, ssl, threading
handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory="/tmp/registry")
registry = http.server.ThreadingHTTPServer(("127.0.0.1", 8443), handler)
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("/tmp/server.pem")
registry.socket = tls.wrap_socket(registry.socket, server_side=True)
threading.Thread(target=registry.serve_forever, daemon=True).start()
"""


@pytest.fixture
def environment():
    """A gateway's environment, without this machine's own registry variables."""
    made = server.TempEnvironment()
    made.env = {
        name: value
        for name, value in made.env.items()
        if not re.match("PIP_|UV_|NPM_|.*(SSL_|CA_BUNDLE)", name.upper())
    }
    return made


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def make_certificates(directory):
    """Writes ca.pem and server.pem. Each holds a certificate and its key, and is private."""
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout -"
    script = f"""umask 077
        {new} -subj /CN=ca -addext keyUsage=keyCertSign >ca.pem
        {new} -subj /CN=server -CA ca.pem -CAkey ca.pem -addext subjectAltName=IP:127.0.0.1 \
            -addext basicConstraints=CA:FALSE >server.pem"""
    subprocess.run(["sh", "-ec", script], cwd=directory, check=True, capture_output=True)


def start_registry(sandbox, home):
    sandbox.files.write("/tmp/server.pem", (home / "server.pem").read_text())
    for name in ("pipped", "uved"):
        upload(sandbox, make_wheel(name), f"/tmp/registry/simple/{name}")
    upload(sandbox, make_npm_package("npmed"), "/tmp/registry")
    version = {"name": "npmed", "version": "1.0.0", "bin": {"npmed": "cli.js"}}
    version["dist"] = {"tarball": f"{URL}/npmed.tgz"}
    listing = {"name": "npmed", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    sandbox.files.write("/tmp/registry/npmed", json.dumps(listing))
    cell_stdout(sandbox, SERVE_REGISTRY)


def settings_in_files(home):
    write(
        home / ".config/pip/pip.conf",
        f"[global]\ncert: ~/ca.pem\n# a comment\n[install]\nindex_url =\n  {URL_WITH_PASSWORD}/simple\n",
    )
    write(
        home / ".config/uv/uv.toml",
        f"cache-dir = '/usr/x'\n[[index]] # ours\nurl = \"{URL_WITH_PASSWORD}/simple\"\ndefault = true\n",
    )
    write(
        home / ".npmrc",
        f"registry = ${{REGISTRY}}/ ; ours\ncafile=${{HOME}}/ca.pem\nprefix=/usr\n"
        f"//127.0.0.1:8443/:_authToken={SECRET}\n",
    )
    return {"REGISTRY": URL}


def settings_in_variables(home):
    return {
        "PIP_INDEX_URL": f"{URL_WITH_PASSWORD}/simple",
        "PIP_CERT": f"{home}/ca.pem",
        "UV_DEFAULT_INDEX": f"ours={URL}/simple?token={SECRET}",
        "UV_INDEX_OURS_PASSWORD": SECRET,
        "npm_config_registry": URL_WITH_PASSWORD,
        "npm_config_cafile": f"{home}/ca.pem",
        "npm_config__authToken": SECRET,
    }


@pytest.mark.parametrize("configure", [settings_in_files, settings_in_variables])
def test_the_tools_use_the_hosts_registry_without_its_credentials(build, environment, configure):
    home = environment.home
    make_certificates(home)
    names = "SSL_CERT_FILE CURL_CA_BUNDLE REQUESTS_CA_BUNDLE GIT_SSL_CAINFO NODE_EXTRA_CA_CERTS"
    env = dict.fromkeys(names.split(), f"{home}/ca.pem") | configure(home)
    with checked_gateway(
        build, "--pool=0", templates={"other": {}}, environment=environment, env=env
    ) as gateway:
        sandbox = gateway.create(allow_internet_access=False)
        start_registry(sandbox, home)
        script = f"""set -e
            pip install -q --disable-pip-version-check --user pipped; pipped
            uv pip install -q --system uved; uved
            npm install -g --silent --no-audit npmed; npmed
            curl -sSfo /dev/null {URL}/npmed
            python -c 'import requests; requests.get("{URL}")'
            node -e 'fetch("{URL}")'
            git init -q --bare /tmp/registry/git; git -C /tmp/registry/git update-server-info
            git ls-remote {URL}/git"""
        assert sandbox.commands.run(script).stdout.split() == ["pipped", "uved", "npmed"]

        seen = sandbox.commands.run("env; cat /etc/{pip.conf,npmrc,uv/*} $SSL_CERT_FILE").stdout
        assert (SECRET in seen + gateway.log, "PRIVATE KEY" in seen) == (False, False)
        assert gateway.log.count("do not get the registry credentials") == 1
        assert gateway.log.count("registry 127.0.0.1 on the host's loopback") == 1


def test_the_systems_files_are_merged_with_the_users_and_hidden(build, environment):
    require_root()
    layer, home = environment.root / "etc", environment.home
    write(layer / "pip.conf", f"[global]\nindex-url = {URL_WITH_PASSWORD}/a\nretries = 1\n")
    write(layer / "npmrc", f"@ours:registry={URL}/a\n_auth={SECRET}\n")
    write(layer / "uv/uv.toml", f'index = [{{url = "{URL_WITH_PASSWORD}/a"}}]\n')
    write(home / ".pip/pip.conf", "[global]\nretries = 2\n")
    write(home / ".config/uv/uv.toml", f'[[index]]\nurl = "{URL}/b"\n')
    script = f'mount -t overlay none -o lowerdir={layer}:/etc /etc; exec "$@"'
    prefix = ["unshare", "--mount", "sh", "-ec", script, "sh"]
    with checked_gateway(build, "--pool=0", environment=environment, prefix=prefix) as gateway:
        run = gateway.create().commands.run
        assert run("cat /etc/pip.conf /etc/uv/uv.toml; npm get @ours:registry").stdout == (
            f"[global]\nindex-url = {URL}/a\nretries = 2\n"
            f'index = [{{url = "{URL}/b"}}, {{url = "{URL}/a"}}]\n{URL}/a\n'
        )
        assert run("cat /.host-etc/{pip.conf,npmrc,uv/uv.toml}").stdout == ""


def test_a_configuration_file_in_a_folder_is_hidden_whenever_it_exists(build, environment):
    path = environment.root / "shared/pip.conf"
    write(path.with_name("other"), "other")
    options = {
        "templates": {"base": {"folders": ["shared"]}},
        "env": {"PIP_CONFIG_FILE": str(path)},
    }
    with checked_gateway(build, "--pool=0", environment=environment, **options) as gateway:
        write(path, SECRET)
        assert gateway.create("base").commands.run(f"cat {path.parent}/*").stdout == "other"
        path.unlink()
        assert gateway.create("base").commands.run(f"ls {path.parent}").stdout == "other\n"


def test_what_sandboxes_cannot_reach_is_logged_and_a_template_overrides(build, environment):
    wheels = environment.root / "wheels"
    wheels.mkdir()
    env = {
        "PIP_INDEX_URL": "http://10.1.2.3/simple",
        "PIP_FIND_LINKS": str(wheels),
        "PIP_CERT": "/absent.pem",
    }
    templates = {
        "allowed": {"allowed_networks": ["10.1.0.0/16"], "folders": ["wheels"]},
        "trusted": {"envs": {"PIP_INDEX_URL": URL_WITH_PASSWORD}},
    }
    with checked_gateway(
        build, "--pool=0", templates=templates, environment=environment, env=env
    ) as gateway:
        unreachable = re.findall('of "(.*)" cannot reach the registry 10.1.2.3', gateway.log)
        assert unreachable == ["code-interpreter-v1"]
        assert gateway.log.count("certificates of PIP_CERT: cannot read /absent.pem") == 1
        assert gateway.log.count(f"names packages in {wheels}") == 1
        show = "echo $PIP_INDEX_URL $PIP_FIND_LINKS $PIP_CERT"
        assert [gateway.create(name).commands.run(show).stdout.split() for name in templates] == [
            [env["PIP_INDEX_URL"], str(wheels)],
            [URL_WITH_PASSWORD],
        ]


def test_a_directory_of_certificates_is_copied_without_its_other_files(build, environment):
    make_certificates(environment.home)
    os.symlink("ca.pem", environment.home / "1234.0")
    write(environment.home / "notes", SECRET)
    env = {"SSL_CERT_DIR": str(environment.home)}
    with checked_gateway(build, "--pool=0", environment=environment, env=env) as gateway:
        listing = gateway.create().commands.run("ls $SSL_CERT_DIR; ! grep -r KEY- $SSL_CERT_DIR")
        assert listing.stdout.split() == ["1234.0", "ca.pem", "server.pem"]
