"""Runs a CodeAgent on cellrun's executor, with a tool that has state in this process."""

import json
import os

from smolagents import CodeAgent, OpenAIModel, tool

from cellrun.adapters.smolagents import Executor

outbox = []


@tool
def send_mail(to: str, text: str) -> int:
    """Sends a mail, and returns how many have been sent.

    Args:
        to: The address.
        text: What to say.
    """
    outbox.append([to, text])
    return len(outbox)


executor = Executor(url=os.environ["E2B_API_URL"], internet=False)
with CodeAgent(tools=[send_mail], model=OpenAIModel("scripted"), executor=executor) as agent:
    answer = agent.run("Greet everyone.", additional_args={"people": ("ada", "bob")})
print(json.dumps({"sent": answer["sent"], "size": answer["card"].size, "outbox": outbox}))
