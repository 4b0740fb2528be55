"""Runs one of LangChain's Deep Agents on its E2B backend, and prints its answer as JSON.

Usage: deepagents_agent.py sync|async TASK FILE_TO_UPLOAD FILE_TO_DOWNLOAD
"""

import asyncio
import json
import sys
from pathlib import Path

from deepagents import create_deep_agent
from e2b import AsyncSandbox, Sandbox
from langchain_e2b import AsyncE2BSandbox, E2BSandbox
from langchain_openai import ChatOpenAI

mode, task, upload, download = sys.argv[1:]
model = ChatOpenAI(model="scripted")
request = {"messages": [{"role": "user", "content": task}]}
uploads = [(f"/home/user/{upload}", Path(upload).read_bytes())]
downloads = [f"/home/user/{download}"]


def run_sync():
    with Sandbox.create() as sandbox:
        backend = E2BSandbox(sandbox=sandbox)
        backend.upload_files(uploads)
        state = create_deep_agent(model, backend=backend).invoke(request)
        return state, backend.download_files(downloads)


async def run_async():
    async with await AsyncSandbox.create() as sandbox:
        backend = AsyncE2BSandbox(sandbox=sandbox)
        await backend.aupload_files(uploads)
        state = await create_deep_agent(model, backend=backend).ainvoke(request)
        return state, await backend.adownload_files(downloads)


state, [downloaded] = run_sync() if mode == "sync" else asyncio.run(run_async())
Path(download).write_bytes(downloaded.content)
print(json.dumps({"answer": state["messages"][-1].text}))
