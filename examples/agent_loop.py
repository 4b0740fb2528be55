"""Asks a model for code, runs the code, and feeds errors back to the model until the code works.

Start a server with scripts/run, and then run:

    export E2B_DEBUG=true OPENAI_BASE_URL=http://localhost:11434/v1 OPENAI_MODEL=llama3.2
    python examples/agent_loop.py "What is the 50th Fibonacci number?"

Any OpenAI-compatible endpoint works. Set OPENAI_API_KEY if the endpoint needs a key.
"""

import os
import re
import sys

import httpx
from e2b_code_interpreter import Sandbox

ATTEMPTS = 5
INSTRUCTIONS = "Answer with one block of Python that prints the answer. Variables last."


def ask_model(messages: list[dict[str, str]]) -> str:
    reply = httpx.post(
        os.environ["OPENAI_BASE_URL"].rstrip("/") + "/chat/completions",
        headers={"Authorization": f"Bearer {os.environ.get('OPENAI_API_KEY', 'none')}"},
        json={"model": os.environ["OPENAI_MODEL"], "messages": messages},
        timeout=300,
    )
    return str(reply.raise_for_status().json()["choices"][0]["message"]["content"])


def solve(task: str) -> str:
    sandbox = Sandbox.create()
    context = sandbox.create_code_context()
    messages = [{"role": "system", "content": INSTRUCTIONS}, {"role": "user", "content": task}]
    try:
        for _ in range(ATTEMPTS):
            answer = ask_model(messages)
            block = re.search(r"```[^\n]*\n(.*?)```", answer, re.DOTALL)
            execution = sandbox.run_code(block[1] if block else answer, context=context)
            if execution.error is None:
                return "".join(execution.logs.stdout) + (execution.text or "")
            error_text = execution.error.traceback or execution.error.value
            print(f"trying again after {execution.error.name}", file=sys.stderr)
            messages.append({"role": "assistant", "content": answer})
            messages.append({"role": "user", "content": f"That failed:\n{error_text}"})
    finally:
        sandbox.remove_code_context(context)
    sys.exit(f"no working code after {ATTEMPTS} attempts")


if __name__ == "__main__":
    print(solve(sys.argv[1]).strip() if len(sys.argv) == 2 else __doc__)
