"""Tests that a sandbox's cell waits for a client that stops reading through the gateway."""

from harness.floods import ENDLESS, count_lines, wait_until_blocked


def test_a_cell_waits_for_its_client_and_can_be_interrupted(gateway):
    record = gateway.create_raw()
    context = gateway.sandbox_client(record).new_context()
    stream = context.start(ENDLESS["python"])
    wait_until_blocked(context)
    context.post("interrupt")
    printed = int(context.run("n").text)
    outcome = stream.finish()
    assert outcome.error["name"] == "KeyboardInterrupt"
    assert count_lines(outcome.stdout) in (printed, printed + 1)
    gateway.call("DELETE", f"/sandboxes/{record['sandboxID']}")
