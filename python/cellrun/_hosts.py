"""Gets a session the place where its code runs, keeps that place alive, and gives it back.

All of this blocks. An AsyncSession does it in a thread, where cancellation cannot leave it half
done.
"""

import contextlib
import dataclasses
import os
import re
import secrets
import threading
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import httpx

from cellrun._errors import CellrunError, RequestError
from cellrun._gateway import Gateway, encode_templates
from cellrun._http import Endpoint, Request, call_once
from cellrun._process import PrivateProcess, format_flags, numeric_url

_LONGEST_TIMEOUT_S = 2**31 - 1
_CLEANUP_TIMEOUT_S = 10
_CREATE_TIMEOUT_S = 600  # a create may wait for one of the gateway's slots


@dataclass(frozen=True)
class HostSettings:
    """The arguments of a session that say where its code runs."""

    url: str | Gateway | None
    sandbox: bool | None
    api_key: str | None
    token: str | None
    template: str | None
    internet: bool
    allow_out: list[str]  # what the sandbox can reach although `internet` is false
    envs: Mapping[str, str]
    lease: float
    options: Mapping[str, Any]

    def __post_init__(self) -> None:
        if not isinstance(self.sandbox, bool | None):
            raise TypeError("sandbox must be True or False; a URL is the first argument")
        if self.url is not None and self.options:
            raise TypeError(
                f"unexpected {', '.join(self.options)}: a session with a URL starts no program "
                "to give flags to"
            )
        if self.url is None and (self.api_key is not None or self.token is not None):
            raise ValueError("api_key and token need a URL")
        if isinstance(self.url, str) and not re.match(r"https?://[^/]", self.url, re.IGNORECASE):
            raise ValueError("the URL must start with http:// or https://")
        if not 1 <= self.lease <= _LONGEST_TIMEOUT_S:
            raise ValueError("lease must be a number of seconds, from 1 up")

        if self.is_isolated and (self.sandbox is False or self.token is not None):
            raise ValueError("a gateway has only sandboxes, and takes api_key rather than token")
        if not self.is_isolated and (self.sandbox or self.template or not self.internet):
            raise ValueError(
                "sandbox=True, template, allow_out and internet=False need a gateway; for one at a "
                "URL, give its api_key"
            )

    @property
    def is_isolated(self) -> bool:
        if self.url is None:
            return self.sandbox is not False
        return self.gateway_key is not None

    @property
    def gateway_key(self) -> str | None:
        """The key of the gateway that `url` names, or None if `url` names a plain server."""
        if self.api_key is not None:
            return self.api_key
        if isinstance(self.url, Gateway):
            return self.url.api_key
        if self.token is None and self.url == os.environ.get("E2B_API_URL"):
            return os.environ.get("E2B_API_KEY")
        return None


@dataclass
class Host:
    """A sandbox or a server that a session uses."""

    endpoint: Endpoint
    release: Callable[[], None] | None  # ends the host; None for a server that others use too
    sandbox_id: str | None = None
    cell_envs: Mapping[str, str] = field(default_factory=dict)  # must be sent with each cell
    gateway: Gateway | None = None  # a private gateway runs while anything refers to it


def open_host(settings: HostSettings) -> Host:
    url = settings.url
    if url is None and not settings.is_isolated:
        return _start_server(settings)
    if url is None:
        url = _private_gateways.get(settings.options)
    if isinstance(url, Gateway):
        headers = {"X-API-Key": settings.api_key or url.api_key}
        endpoint = Endpoint(httpx.URL(numeric_url(url.url)), headers, url._process)
        return dataclasses.replace(_create_sandbox(endpoint, settings), gateway=url)
    if (key := settings.gateway_key) is not None:
        return _create_sandbox(Endpoint(httpx.URL(url), {"X-API-Key": key}), settings)
    return _connect_to_server(url, settings)


def clean_up(endpoint: Endpoint, target: str) -> None:
    """Deletes a sandbox or a context. It is no error if that is gone or cannot be reached."""
    with contextlib.suppress(CellrunError):
        call_once(endpoint, Request("DELETE", target, silence_s=_CLEANUP_TIMEOUT_S))


# Servers.


def _start_server(settings: HostSettings) -> Host:
    token = secrets.token_hex(24)
    options = {"cwd": ".", "workspace": True, "workspace_port": 0, **settings.options}
    process = PrivateProcess("serve", {**options, "token": token})
    url = process.wait_for_banner().partition(" listening on ")[2].split()[0]
    endpoint = Endpoint(httpx.URL(numeric_url(url)), {"X-Access-Token": token}, process)
    if settings.envs:
        try:
            call_once(endpoint, Request("POST", "/envs", dict(settings.envs)))
        except BaseException:
            process.stop()
            raise
    return Host(endpoint, process.stop)


def _connect_to_server(url: str, settings: HostSettings) -> Host:
    headers = {} if settings.token is None else {"X-Access-Token": settings.token}
    endpoint = Endpoint(httpx.URL(url), headers)
    try:
        call_once(endpoint, Request("GET", "/contexts", silence_s=_CREATE_TIMEOUT_S))
    except RequestError as error:
        if "E2b-Sandbox-Id" in str(error):
            raise RequestError(f"{endpoint.origin} is a gateway; give its api_key", 401) from None
        raise
    return Host(endpoint, release=None, cell_envs=settings.envs)


# Sandboxes.


def _create_sandbox(gateway: Endpoint, settings: HostSettings) -> Host:
    # A gateway that ends with this process needs no lease, so a debugger may stop us for any time.
    needs_lease = gateway.process is None or not gateway.process.is_running_child()
    body = {
        "templateID": settings.template,
        "timeout": settings.lease if needs_lease else _LONGEST_TIMEOUT_S,
        "envVars": dict(settings.envs),
        "allow_internet_access": settings.internet,
        "network": {"allowOut": settings.allow_out},
    }
    record = call_once(gateway, Request("POST", "/v2/sandboxes", body, silence_s=_CREATE_TIMEOUT_S))
    target = f"/sandboxes/{record['sandboxID']}"
    released = threading.Event()
    if needs_lease:
        arguments = (gateway, target, settings.lease, released)
        threading.Thread(target=_renew, args=arguments, name="cellrun-lease", daemon=True).start()

    def release() -> None:
        released.set()
        clean_up(gateway, target)

    headers = {
        "E2b-Sandbox-Id": record["sandboxID"],
        "X-Access-Token": record["envdAccessToken"],
        "E2B-Traffic-Access-Token": record["trafficAccessToken"],
    }
    return Host(dataclasses.replace(gateway, headers=headers), release, record["sandboxID"])


def _renew(gateway: Endpoint, target: str, lease_s: float, released: threading.Event) -> None:
    """Moves a sandbox's expiry ahead until it is released. Several renewals in a row may fail."""
    interval_s = lease_s / 6
    request = Request("POST", f"{target}/timeout", {"timeout": lease_s}, silence_s=interval_s)
    while not released.wait(interval_s):
        try:
            call_once(gateway, request)
        except (CellrunError, OSError) as error:
            if isinstance(error, RequestError) and error.status == 404:
                return


class _PrivateGateways:
    """The gateways of the sessions that name none: one for each set of options.

    A gateway runs while a session uses it. The one used last is also kept for the next session.
    """

    def __init__(self) -> None:
        self.reset()
        os.register_at_fork(after_in_child=self.reset)

    def reset(self) -> None:
        """Forgets all gateways. A forked child starts its own, since the parent may end first."""
        self._lock = threading.Lock()
        self._running: weakref.WeakValueDictionary[str, Gateway] = weakref.WeakValueDictionary()
        self._latest: Gateway | None = None

    def get(self, options: Mapping[str, Any]) -> Gateway:
        flags = dict(options)
        if isinstance(flags.get("templates"), Mapping):
            flags["templates"] = encode_templates(flags["templates"])
        key = repr(sorted(format_flags(flags)))
        with self._lock:
            gateway = self._running.get(key)
            if gateway is None or not gateway._process.is_running_child():
                gateway = self._running[key] = Gateway(**options)
            self._latest = gateway
            return gateway


_private_gateways = _PrivateGateways()
