// Tests cells and contexts through E2B's JavaScript SDK. test_sdks.py runs this file, and points
// the SDK at its server.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { Sandbox, TimeoutError } from "@e2b/code-interpreter";

assert.match(process.env.E2B_SANDBOX_URL, /^http:\/\/localhost:/);
const sandbox = await Sandbox.create();

test("state lasts from cell to cell", async () => {
  await sandbox.runCode("x = 1");
  assert.equal((await sandbox.runCode("x += 1; x")).text, "2");
});

test("output streams while the cell runs", async () => {
  const [{ cwd }] = await sandbox.listCodeContexts();
  const code = "import os\nprint(os.environ['A'])\nwhile not os.path.exists('go'): pass\n1 / 0";
  const execution = await sandbox.runCode(code, {
    envs: { A: "é😀" },
    onStdout: () => writeFileSync(join(cwd, "go"), ""),
  });
  assert.deepEqual(execution.logs.stdout, ["é😀\n"]);
  assert.equal(execution.error.name, "ZeroDivisionError");
});

test("multibyte text survives being split across network reads", async () => {
  const { logs } = await sandbox.runCode("print('日本語' * 500_000)");
  assert.equal(logs.stdout.join(""), `${"日本語".repeat(500_000)}\n`);
});

test("a figure has a PNG and nothing extra", async () => {
  const code = "import matplotlib.pyplot as plt; plt.plot([1, 2]); plt.show()";
  const [figure] = (await sandbox.runCode(code)).results;
  assert.ok(figure.png.startsWith("iVBOR"));
  assert.deepEqual(figure.extra, {});
});

test("contexts are created, timed out, restarted and removed", async () => {
  const context = await sandbox.createCodeContext({ cwd: "/usr" });
  assert.deepEqual((await sandbox.listCodeContexts()).at(-1), context);

  const endless = sandbox.runCode("kept = 5\nwhile True: pass", { context, timeoutMs: 1000 });
  await assert.rejects(endless, TimeoutError);
  assert.equal((await sandbox.runCode("kept", { context })).text, "5");

  await sandbox.restartCodeContext(context);
  assert.equal((await sandbox.runCode("kept", { context })).error.name, "NameError");
  await sandbox.removeCodeContext(context);
  await assert.rejects(sandbox.runCode("1", { context }), /not found/);
});
