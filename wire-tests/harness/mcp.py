"""Connects MCP's official Python client to `cellrun mcp`, a server or a gateway."""

import asyncio
import contextlib
import sys

import httpx2
import mcp
from mcp.client.streamable_http import streamable_http_client

from harness.waiting import TIMEOUT_S


def stdio_command(build, *arguments):
    return [str(build / "cellrun"), "mcp", "--python", sys.executable, *map(str, arguments)]


def over_stdio(build, environment, *arguments):
    program, *rest = stdio_command(build, *arguments)
    return mcp.StdioServerParameters(
        command=program, args=rest, env=environment.env, cwd=environment.cwd
    )


@contextlib.asynccontextmanager
async def over_http(url, token):
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=TIMEOUT_S) as http,
        streamable_http_client(f"{url}/mcp", http_client=http) as streams,
    ):
        yield streams


async def text_of(client, tool, is_error=False, **arguments):
    result = await client.call_tool(tool, arguments)
    text = "\n".join(block.text for block in result.content if block.type == "text")
    assert result.is_error == is_error, text
    return text


def with_client(target, scenario, mode="auto"):
    async def main():
        async with mcp.Client(target, mode=mode) as client:
            await scenario(client)

    asyncio.run(main())
