def test_state_lasts_within_a_test(sandbox):
    sandbox.run_code("total = 6 * 7")
    assert sandbox.run_code("total").text == "42"


def test_state_is_gone_in_the_next_test(sandbox):
    assert sandbox.run_code("total").error.name == "NameError"
