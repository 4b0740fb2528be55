"""Fixtures for the tests of network rules and secrets, which run in an internet of their own."""

import contextlib

import pytest

from harness.gateway import checked_gateway
from harness.internet import LAN, Internet

TEMPLATES = {
    "base": {},
    "lan": {"allowed_networks": [LAN]},
    "limited": {
        "network": {
            "allowOut": ["api.example.test", "files.example.test"],
            "denyOut": ["0.0.0.0/0"],
            "rules": {"api.example.test": [{"transform": {"headers": {"X-From": "template"}}}]},
        }
    },
}


@pytest.fixture(scope="module")
def own_internet():
    with contextlib.closing(Internet()) as made:
        yield made


@pytest.fixture
def internet(own_internet):
    """The internet, with nothing recorded yet."""
    for records in (own_internet.requests, own_internet.queries, own_internet.proxied):
        records.clear()
    own_internet.take_datagrams()
    return own_internet


@pytest.fixture(
    scope="module",
    params=[
        "host",
        pytest.param("not-root", marks=pytest.mark.release_only),
        pytest.param("image", marks=pytest.mark.release_only),
    ],
)
def gateway(request, build, own_internet):
    """A gateway in that internet. Each test runs with host templates, without root, and with images."""
    arguments, templates, prefix = ["--pool=0"], TEMPLATES, ()
    if request.param == "not-root":
        prefix = ["unshare", "--map-user=1000", "--map-group=1000"]
    state_dir = None
    if request.param == "image":
        state_dir = request.getfixturevalue("state_with_images")
        arguments.append(f"--state-dir={state_dir}")
        templates = {name: {"image": "debian", **each} for name, each in TEMPLATES.items()}
    templates = {name: {"pool": int(name == "base"), **each} for name, each in templates.items()}
    with own_internet.gateway(build, *arguments, templates=templates, prefix=prefix) as running:
        running.has_images = request.param == "image"
        running.state_dir = state_dir or running.environment.home / ".local/state/cellrun"
        yield running


@pytest.fixture
def create(gateway, internet):
    """Creates sandboxes, which are killed after the test."""
    with contextlib.ExitStack() as stack:
        yield lambda template="base", **options: stack.enter_context(
            gateway.create(template, **options)
        )


@pytest.fixture(scope="module")
def plain_gateway(build):
    """A gateway outside that internet, for tests whose sandboxes make no connection."""
    with checked_gateway(build, "--pool=0") as running:
        yield running
