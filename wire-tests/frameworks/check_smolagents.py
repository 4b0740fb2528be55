"""smolagents, whose model writes Python that runs as cells."""

from frameworks import tasks

FINAL_ANSWER = """<code>
import os
from PIL import Image
figure.savefig("chart.png")
regions = euros[euros >= target].to_dict()
final_answer({os.environ["CURRENCY"]: regions, "chart": Image.open("chart.png")})
</code>"""


def run_code(model, code):
    """Replies with a block of code, and returns the observation that smolagents sends back."""
    model.say(f"<code>\n{code}\n</code>")
    return model.last_message()


def test_an_agent_analyses_a_csv_file_and_answers_with_a_chart(start_agent, gateway, tmp_path):
    (tmp_path / "sales.csv").write_text(tasks.SALES_CSV)
    run = start_agent("smolagents", "Which regions reach the target, in euros?", "sales.csv")
    model = run.model

    seen = run_code(model, tasks.LOAD_SALES + "print(revenue.to_dict())")
    assert "{'Zürich': 45, 'north': 90, 'south': 120}" in seen
    seen = run_code(model, "print('checking')\nsales['cost']")
    assert ("checking" in seen, "KeyError: 'cost'" in seen) == (True, True), seen

    # The program defines the tool `to_euros`, the variable `target` and the variable CURRENCY.
    seen = run_code(model, "euros = revenue.map(to_euros)\nfloat(euros.sum())")
    assert seen.endswith("318.75"), seen
    seen = run_code(model, tasks.DRAW_REVENUE + "figure")
    assert "PngImageFile" in seen
    model.say(FINAL_ANSWER)

    assert run.result() == {"answer": {"EUR": {"north": 112.5, "south": 150}}}
    tasks.assert_has_red_bars((tmp_path / "chart.png").read_bytes())
    assert tasks.running_sandboxes(gateway) == []


def test_our_executor_lets_the_agents_code_call_tools_on_the_host(start_agent, gateway):
    run = start_agent("smolagents", program="adapter")
    model = run.model

    assert run_code(model, "sent = [send_mail(name, text='hi') for name in people]\nsent").endswith(
        "[1, 2]"
    )
    seen = run_code(model, "print('trying')\nsend_mail('eve')")
    assert ("trying" in seen, "missing 1 required" in seen) == (True, True), seen
    model.say(
        "<code>\nfrom PIL import Image\nfinal_answer({'sent': sent, 'card': Image.new('RGB', (3, 2))})\n</code>"
    )

    assert run.result() == {
        "sent": [1, 2],
        "size": [3, 2],
        "outbox": [["ada", "hi"], ["bob", "hi"]],
    }
    assert tasks.running_sandboxes(gateway) == []
