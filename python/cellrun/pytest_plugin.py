"""pytest fixtures that give tests isolated sandboxes on this machine.

pytest loads this module in every run, so it imports and starts nothing until a test asks.
"""

from __future__ import annotations

from collections.abc import Iterator

import pytest

import cellrun


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini(
        "cellrun_options",
        "Flags of the gateway of cellrun's fixtures, one on each line, such as memory_mb=512.",
        type="linelist",
    )
    parser.addini("cellrun_templates", "That gateway's templates file, relative to this file.")


@pytest.fixture(scope="session")
def cellrun_shared_gateway(pytestconfig: pytest.Config) -> Iterator[cellrun.Gateway]:
    """The one gateway of this pytest process or xdist worker. Sets no environment variable."""
    try:
        gateway = cellrun.Gateway(**_read_options(pytestconfig))
    except cellrun.StartError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
    yield gateway
    gateway.close()


@pytest.fixture
def cellrun_gateway(cellrun_shared_gateway: cellrun.Gateway) -> Iterator[cellrun.Gateway]:
    """The gateway, with E2B's SDKs pointed at it for the length of the test."""
    with cellrun_shared_gateway.environment():
        yield cellrun_shared_gateway


@pytest.fixture
def cellrun_session(cellrun_shared_gateway: cellrun.Gateway) -> Iterator[cellrun.Session]:
    """A cellrun.Session in a new sandbox, which ends with the test."""
    with cellrun.Session(cellrun_shared_gateway) as session:
        yield session


def _read_options(config: pytest.Config) -> dict[str, str]:
    options = {}
    for line in config.getini("cellrun_options"):
        name, equals, value = line.partition("=")
        if not equals:
            pytest.fail(f"cellrun_options: {line!r} is not NAME=VALUE", pytrace=False)
        options[name.strip().lstrip("-").replace("-", "_")] = value.strip()
    if templates := config.getini("cellrun_templates"):
        directory = config.rootpath if config.inipath is None else config.inipath.parent
        options["templates"] = str(directory / templates)
    return options
