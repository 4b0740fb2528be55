"""The Vercel AI SDK, with tools that call E2B's JavaScript SDK."""

import base64
import json

from frameworks import tasks

SERVER = """\
const { readFileSync } = require("node:fs");
require("node:http")
  .createServer((request, response) => response.end(readFileSync(`.${request.url}`)))
  .listen(3000, "127.0.0.1", () => console.log("ready"));
"""


def call(run, tool, **arguments):
    return json.loads(run.model.call(tool, **arguments))


def test_an_agent_analyses_a_csv_file_in_two_languages(start_agent, gateway, tmp_path):
    (tmp_path / "sales.csv").write_text(tasks.SALES_CSV)
    run = start_agent("vercel-ai", "Chart the revenue. Which region is best?", "sales.csv")

    error = call(run, "runCode", language="python", code="revenue")["error"]
    assert error["name"] == "NameError"
    code = tasks.LOAD_SALES + tasks.DRAW_REVENUE + "revenue.to_json('revenue.json')\nplt.show()"
    [figure] = call(run, "runCode", language="python", code=code)["results"]
    tasks.assert_has_red_bars(base64.b64decode(figure["png"]))
    bars = {bar["label"]: bar["value"] for bar in figure["chart"]["elements"]}
    assert bars == {"Zürich": 45, "north": 90, "south": 120}

    code = """
        import { readFile } from "node:fs/promises";
        const revenue = JSON.parse(await readFile("revenue.json"));
        console.log(Object.keys(revenue).sort((a, b) => revenue[b] - revenue[a])[0]);
    """
    run.model.say(call(run, "runCode", language="javascript", code=code)["logs"]["stdout"][0])

    assert run.result() == {"answer": "south\n"}
    assert tasks.running_sandboxes(gateway) == []


def test_an_agent_starts_a_server_and_fetches_its_preview_over_tls(start_agent):
    run = start_agent("vercel-ai", "Publish a page.")

    call(run, "writeFile", path="server.js", content=SERVER)
    call(run, "writeFile", path="index.html", content="<h1>Grüezi</h1>")
    server = call(run, "startServer", command="node server.js", port=3000)
    assert (server["output"], server["url"].startswith("https://3000-")) == ("ready\n", True)
    page = f"{server['url']}/index.html"
    assert call(run, "fetchUrl", url=page) == {"status": 200, "body": "<h1>Grüezi</h1>"}

    assert call(run, "stopServer", pid=server["pid"]) is True
    closed = call(run, "fetchUrl", url=page)
    assert (closed["status"], json.loads(closed["body"])["port"]) == (502, 3000)
    run.model.say(page)

    assert run.result() == {"answer": page}
