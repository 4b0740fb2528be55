"""Requests that name their sandbox only by its access token, as older SDKs' do after `connect`."""


def test_an_access_token_finds_its_own_sandbox_until_that_has_ended(gateway):
    records = [gateway.create_raw(envVars={"NAME": name}) for name in ("first", "second")]
    clients = [gateway.sandbox_client(record) for record in records]
    for client in clients:
        client.headers = {"X-Access-Token": client.headers["X-Access-Token"]}

    assert '"first"' in clients[0].call("GET", "/envs").text
    assert '"second"' in clients[1].call("GET", "/envs").text
    assert clients[0].call("GET", "/contexts").status == 401

    for record, client in zip(records, clients, strict=True):
        assert client.call("GET", "/health").status in (200, 204)
        gateway.call("DELETE", f"/sandboxes/{record['sandboxID']}")
        assert [client.call("GET", path).status for path in ("/health", "/envs")] == [502, 502]
