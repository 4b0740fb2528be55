"""Runs a SandboxAgent of OpenAI Agents on E2B, and prints its answers as JSON.

Usage: openai_agents_agent.py SANDBOX_TYPE FILE_TO_UPLOAD TASK...
Each task gets a new sandbox, into which the last one's workspace is restored from a tar file.
"""

import asyncio
import json
import sys
import urllib.request
from pathlib import Path

from agents import RunConfig, Runner, function_tool
from agents.extensions.sandbox import E2BSandboxClient, E2BSandboxClientOptions
from agents.sandbox import LocalSnapshotSpec, Manifest, SandboxAgent, SandboxRunConfig
from agents.sandbox.entries import File
from e2b_code_interpreter import AsyncSandbox

PORT = 8000


async def run_task(session, task):
    @function_tool(failure_error_function=None)
    async def fetch_preview(path: str) -> str:
        """Fetches a path from the sandbox's exposed port, from outside, as a user would."""
        endpoint = await session.resolve_exposed_port(PORT)
        with urllib.request.urlopen(endpoint.url_for("http") + path) as response:
            return response.read().decode()

    @function_tool(failure_error_function=None)
    async def run_cell(code: str) -> str:
        """Runs a notebook cell in the sandbox, and returns the text of its result."""
        sandbox = await AsyncSandbox.connect(session.state.sandbox_id)
        execution = await sandbox.run_code(code)
        return execution.error.traceback if execution.error else str(execution.text)

    agent = SandboxAgent(name="Developer", model="gpt-5", tools=[fetch_preview, run_cell])
    config = RunConfig(sandbox=SandboxRunConfig(session=session))
    result = await Runner.run(agent, task, run_config=config, max_turns=100)
    return result.final_output


async def main(sandbox_type, upload, *tasks):
    client = E2BSandboxClient()
    options = E2BSandboxClientOptions(sandbox_type, exposed_ports=(PORT,))
    manifest = Manifest(entries={upload: File(content=Path(upload).read_bytes())})
    snapshot = LocalSnapshotSpec(base_path=Path("snapshots").resolve())
    session = None
    answers = []
    for task in tasks:
        if session is None:
            session = await client.create(options=options, manifest=manifest, snapshot=snapshot)
        else:
            session = await client.resume(session.state)
        async with session:
            answers.append(await run_task(session, task))
    print(json.dumps({"answers": answers}))


asyncio.run(main(*sys.argv[1:]))
