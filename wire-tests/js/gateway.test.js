// Tests the gateway through E2B's JavaScript SDK. gateway/test_lifecycle.py runs this file, with
// the three E2B_* variables that the gateway printed.
import assert from "node:assert/strict";
import { test } from "node:test";

import * as e2b from "@e2b/code-interpreter";

const { E2B_API_URL: apiUrl, E2B_SANDBOX_URL: sandboxUrl, E2B_API_KEY: apiKey } = process.env;
assert.match(apiUrl, /^http:\/\/localhost:/);
const { Sandbox } = e2b;

test("a sandbox is created, used, listed and killed", async () => {
  const metadata = { "a b": "c&d=é" };
  const sandbox = await Sandbox.create({ envs: { A: "b" }, metadata, timeoutMs: 60_000 });
  await sandbox.files.write("f", "text");
  assert.equal((await sandbox.commands.run("echo $A $(cat f)")).stdout, "b text\n");
  assert.equal(await (await fetch(await sandbox.downloadUrl("f"))).text(), "text");
  await sandbox.runCode("x = 6", { context: await sandbox.createCodeContext() });

  const [listed] = await Sandbox.list({ query: { metadata } }).nextItems();
  assert.equal(listed.endAt - listed.startedAt, 60_000);
  const again = await Sandbox.connect(listed.sandboxId);
  await again.setTimeout(10_000);
  assert.ok((await again.getInfo()).endAt < listed.endAt);
  assert.ok((await again.getMetrics())[0].memUsed > 0);

  const code = "import time; print(flush=True); time.sleep(600)";
  await assert.rejects(again.runCode(code, { onStdout: () => sandbox.kill() }), /killed/);
  assert.equal(await sandbox.isRunning(), false);
  await assert.rejects(Sandbox.connect(listed.sandboxId), e2b.SandboxNotFoundError);
});

test("a client with explicit options needs no environment variables", async () => {
  const client = new e2b.E2B({ apiUrl, sandboxUrl, apiKey });
  process.env.E2B_API_KEY = "e2b_0000";
  await assert.rejects(Sandbox.create(), e2b.AuthenticationError);
  const sandbox = await client.Sandbox.create({ allowInternetAccess: false });
  const { text } = await sandbox.runCode("import socket; 'tap0' in str(socket.if_nameindex())");
  assert.equal(text, "False");
  await sandbox.kill();
});
