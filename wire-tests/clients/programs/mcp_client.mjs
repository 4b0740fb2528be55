// Usage: node mcp_client.mjs legacy|auto URL TOKEN, or node mcp_client.mjs legacy|auto COMMAND...
import assert from "node:assert/strict";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [mode, target, ...args] = process.argv.slice(2);
const requestInit = { headers: { Authorization: `Bearer ${args[0]}` } };
const transport = target.startsWith("http")
  ? new StreamableHTTPClientTransport(new URL(target), { requestInit })
  : new StdioClientTransport({ command: target, args });
const client = new Client({ name: "test", version: "1" }, { versionNegotiation: { mode } });
await client.connect(transport);
assert.equal(client.getNegotiatedProtocolVersion(), mode === "auto" ? "2026-07-28" : "2025-11-25");
assert.equal((await client.listTools()).tools[0].name, "run_code");

const run = (code, more) => client.callTool({ name: "run_code", arguments: { code, ...more } });
const first = await run("x = 6");
const sandbox = JSON.stringify(first.content).match(/sandbox \\"(\w+)/)?.[1];
assert.equal((await run("x * 7", { sandbox })).content[0].text, "42\n");
assert.equal((await run("1 / 0", { sandbox })).isError, true);
await client.close();
