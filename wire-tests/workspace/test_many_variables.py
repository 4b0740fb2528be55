"""Tests sets of environment variables so large that quadratic work would hit the timeout."""

import pytest

from harness.workspace import RpcStream, checked_workspace

pytestmark = pytest.mark.release_only

COUNTS = {"python": 100_000, "javascript": 100_000, "bash": 30_000}
READ_LAST = {
    "python": "import os; print(os.environ.get('V29999', ''))",
    "javascript": "console.log(process.env.V29999 ?? '')",
    "bash": "echo $V29999",
}
RUN_CHILD = {
    "python": "import os; os.system('printenv V1999 OWN; true');",
    "javascript": "console.log(`${require('child_process').execSync('printenv V1999 OWN; :')}`)",
    "bash": "printenv V1999 OWN; true",
}
SET_OWN = {
    "python": "import os; os.environ['OWN'] = 'own'",
    "javascript": "void (process.env.OWN = 'own')",
    "bash": "export OWN=own",
}


def numbered(count, value):
    return {f"V{number}": value for number in range(count)}


@pytest.mark.parametrize("language", READ_LAST)
def test_a_cells_variables_override_the_sandboxs_and_are_restored(build, language):
    with checked_workspace(build) as server:
        context = server.new_context(language=language)
        assert server.call("POST", "/envs", numbered(COUNTS[language], "it's kept")).status == 200
        code = READ_LAST[language]
        assert context.run(code, env_vars=numbered(COUNTS[language], "cell")).stdout == "cell\n"
        assert context.run(code).stdout == "it's kept\n"


@pytest.mark.parametrize("language", READ_LAST)
def test_children_get_many_variables_and_a_cells_own_change_stays(workspace, language):
    context = workspace.new_context(language=language)
    assert context.run(SET_OWN[language], env_vars=numbered(2000, "x")).error is None
    code = RUN_CHILD[language]
    assert context.run(code, env_vars=numbered(2000, "y")).stdout.split() == ["y", "own"]
    assert context.run(code).stdout.split() == ["own"]


def test_a_command_gets_many_variables(workspace):
    process = {"cmd": "printenv", "args": ["V59999"], "envs": numbered(60_000, "x")}
    assert RpcStream(workspace, "/process.Process/Start", {"process": process}).chunks() == [b"x\n"]
