"""DSPy's RLM, whose model writes Python that calls tools and a further model on the host."""

from frameworks import tasks


def action(code):
    return f"<plan>\nnext\n</plan>\n\n<code>\n{code}\n</code>"


def write_code(model, code):
    model.say(action(code))
    return model.conversation()


def test_an_rlm_calls_a_tool_and_a_model_and_submits(start_agent, gateway):
    run = start_agent("dspy", "north,90\nsouth,120")
    model = run.model

    code = (
        "total = sum(to_euros(int(row.split(',')[1])) for row in table.splitlines())\nprint(total)"
    )
    assert "262.5" in write_code(model, code)
    assert "francs must be float" in write_code(model, "to_euros('many')")
    assert "never closed" in write_code(model, "print(")
    write_code(model, "comment = llm_query(f'Is {total} much?')")
    assert model.last_message() == "Is 262.5 much?"
    model.say("Quite.")
    model.say(action("SUBMIT(total, comment=comment)"))

    assert run.result() == {"euros": 262.5, "comment": "Quite.", "converted": [90, 120]}
    assert tasks.running_sandboxes(gateway) == []
