"""crewAI, whose old SDK ignores E2B_SANDBOX_URL for cells and sends them to a sandbox's own host."""

import ast
import base64

import pytest

from frameworks import tasks


def run_python(run, code, **options):
    return ast.literal_eval(run.model.call("e2b_sandbox_python", code=code, **options))


def run_command(run, command, **options):
    return run.model.call("e2b_sandbox_exec", command=command, **options)


def use_files(run, action, path, **options):
    return run.model.call("e2b_sandbox_files", action=action, path=path, **options)


def test_a_crew_analyses_a_csv_file_with_three_tools_in_one_sandbox(start_agent, gateway):
    run = start_agent("crewai", "shared", "Chart the revenue. Which region is best?")
    csv, out = "/home/user/sales.csv", "/home/user/out"

    assert "'written'" in use_files(run, "write", csv, content=tasks.SALES_CSV)
    assert "'created': True" in use_files(run, "mkdir", out)
    assert r"'stdout': '6\n'" in run_command(
        run, "wc -l <../$NAME", cwd=out, envs={"NAME": "sales.csv"}
    )
    # crewAI can append only to a new file, because its SDK cannot write the bytearray that it reads.
    assert "'appended'" in use_files(run, "append", f"{out}/notes.txt", content="checked")
    assert "'content': 'checked'" in use_files(run, "read", f"{out}/notes.txt")
    assert "No such file" in run_command(run, "cat costs.csv")

    [table] = run_python(run, tasks.LOAD_SALES + "revenue.reset_index(name='total')")["results"]
    assert table["data"] == {"region": ["Zürich", "north", "south"], "total": [45, 90, 120]}
    assert run_python(run, "sales['cost']")["error"]["name"] == "KeyError"
    code = tasks.DRAW_REVENUE + "figure.savefig('out/chart.png')\nplt.show()"
    [figure] = run_python(run, code)["results"]
    tasks.assert_has_red_bars(base64.b64decode(figure["png"]))

    assert f"'{out}/chart.png'" in use_files(run, "list", "/home/user", depth=2)
    assert "'owner': 'user'" in use_files(run, "info", f"{out}/chart.png")
    saved = ast.literal_eval(use_files(run, "read", f"{out}/chart.png", binary=True))
    tasks.assert_has_red_bars(base64.b64decode(saved["content"]))
    assert "'deleted'" in use_files(run, "delete", out)
    assert "'exists': False" in use_files(run, "exists", out)

    assert run_python(run, "6 * 7", language="javascript")["text"] == "42"
    run.model.say(run_python(run, "print(revenue.idxmax(), end='')")["stdout"][0])

    assert run.result() == {"answer": "south"}
    assert tasks.running_sandboxes(gateway) == []


@pytest.mark.parametrize(
    ("mode", "sandboxes", "remembers"), [("fresh", 0, False), ("persistent", 2, True)]
)
def test_the_tools_create_and_kill_their_own_sandboxes(
    start_agent, gateway, mode, sandboxes, remembers
):
    run = start_agent("crewai", mode, "Do you remember?")

    assert f"'stdout': '{mode}'" in run_command(run, "printf $MODE")
    assert run_python(run, "import os\nnote = os.environ['MODE']\nnote")["text"] == mode
    answer = run_python(run, "'note' in globals()")["text"]
    assert len(tasks.running_sandboxes(gateway)) == sandboxes
    run.model.say(answer)

    assert run.result() == {"answer": str(remembers)}
    assert tasks.running_sandboxes(gateway) == []
