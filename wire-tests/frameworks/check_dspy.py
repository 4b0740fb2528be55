"""DSPy's RLM, whose model writes Python that calls tools and a further model on the host."""

from frameworks import tasks


def write_code(model, code):
    model.say(
        f"[[ ## reasoning ## ]]\nnext\n\n[[ ## code ## ]]\n```python\n{code}\n```\n\n[[ ## completed ## ]]"
    )
    return model.last_message()


def test_an_rlm_calls_a_tool_and_a_model_and_submits(start_agent, gateway):
    run = start_agent("dspy", "north,90\nsouth,120")
    model = run.model

    code = (
        "total = sum(to_euros(int(row.split(',')[1])) for row in table.splitlines())\nprint(total)"
    )
    assert "262.5" in write_code(model, code)
    assert "francs must be float" in write_code(model, "to_euros('many')")
    assert "never closed" in write_code(model, "print(")
    assert write_code(model, "comment = llm_query(f'Is {total} much?')") == "Is 262.5 much?"
    model.say("Quite.")
    model.say(
        "[[ ## reasoning ## ]]\ndone\n\n[[ ## code ## ]]\nSUBMIT(total, comment=comment)\n\n[[ ## completed ## ]]"
    )

    assert run.result() == {"euros": 262.5, "comment": "Quite.", "converted": [90, 120]}
    assert tasks.running_sandboxes(gateway) == []
