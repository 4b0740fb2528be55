"""Runs dspy.RLM on cellrun's interpreter, and prints its answer as JSON. Usage: dspy_agent.py CSV."""

import functools
import json
import os
import sys

import dspy

from cellrun.adapters.dspy import Interpreter

converted = []


def to_euros(francs: float) -> float:
    """Converts Swiss francs to euros."""
    converted.append(francs)
    return francs * 1.25


dspy.configure(lm=dspy.LM("openai/scripted", api_base=os.environ["OPENAI_BASE_URL"], cache=False))
factory = functools.partial(Interpreter, url=os.environ["E2B_API_URL"], internet=False)
rlm = dspy.RLM("table -> euros: float, comment", tools=[to_euros], interpreter_factory=factory)
answer = rlm(table=sys.argv[1])
print(json.dumps({"euros": answer.euros, "comment": answer.comment, "converted": converted}))
