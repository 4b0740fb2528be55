"""Runs a CodeAgent of smolagents on its E2B executor, and prints its answer as JSON.

Usage: smolagents_agent.py TASK FILE_TO_UPLOAD. The answer's `chart` is saved as chart.png.
"""

import json
import sys
from pathlib import Path

from smolagents import CodeAgent, OpenAIModel, tool


@tool
def to_euros(francs: float) -> float:
    """Converts Swiss francs to euros.

    Args:
        francs: The amount in francs.
    """
    return francs * 1.25


task, upload = sys.argv[1:]
with CodeAgent(
    tools=[to_euros],
    model=OpenAIModel("scripted"),
    executor_type="e2b",
    executor_kwargs={"envs": {"CURRENCY": "EUR"}},
    additional_authorized_imports=["pandas", "matplotlib"],
) as agent:
    agent.python_executor.sandbox.files.write(upload, Path(upload).read_bytes())
    answer = agent.run(task, additional_args={"target": 100})

answer.pop("chart").save("chart.png")
print(json.dumps({"answer": answer}))
