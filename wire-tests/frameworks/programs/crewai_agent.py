"""Runs a crew that has crewAI's three E2B tools, and prints its answer as JSON.

Usage: crewai_agent.py fresh|persistent|shared TASK. The mode says whether each call gets a new
sandbox, each tool keeps a sandbox of its own, or all the tools attach to one sandbox.
"""

import contextlib
import json
import sys

from crewai import LLM, Agent, Crew, Task
from crewai_tools import E2BExecTool, E2BFileTool, E2BPythonTool
from e2b_code_interpreter import Sandbox

mode, description = sys.argv[1:]
with contextlib.ExitStack() as stack:
    if mode == "shared":
        options = {"sandbox_id": stack.enter_context(Sandbox.create()).sandbox_id}
    else:
        options = {"persistent": mode == "persistent", "envs": {"MODE": mode}}
    analyst = Agent(
        role="Analyst",
        goal="Answer questions by running code",
        backstory="You check every number.",
        llm=LLM(model="openai/gpt-4o"),
        tools=[E2BExecTool(**options), E2BFileTool(**options), E2BPythonTool(**options)],
    )
    task = Task(description=description, expected_output="One line", agent=analyst)
    output = Crew(agents=[analyst], tasks=[task]).kickoff()
print(json.dumps({"answer": output.raw}))
