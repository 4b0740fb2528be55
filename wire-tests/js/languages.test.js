// Runs the same scenario in every language through E2B's JavaScript SDK. test_languages.py runs
// this file, and points the SDK at its server.
import assert from "node:assert/strict";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";

import { Sandbox, TimeoutError } from "@e2b/code-interpreter";

assert.match(process.env.E2B_SANDBOX_URL, /^http:\/\/localhost:/);
const sandbox = await Sandbox.create();
const table = JSON.parse(readFileSync(new URL("cells_by_language.json", import.meta.url)));
const [{ cwd: home }] = await sandbox.listCodeContexts();
const SPECIAL_CHARACTERS = 'it\'s "x" C:\\new\\t $HOME `id` ${y}\né😀';

async function checkLanguage(language, cells) {
  const cwd = join(home, language);
  mkdirSync(cwd);
  const context = await sandbox.createCodeContext({ language, cwd });
  const run = (name, options) => sandbox.runCode(cells[name], { context, ...options });
  const stdoutOf = async (name, options) => (await run(name, options)).logs.stdout.join("");

  await run("keep");
  assert.equal(await stdoutOf("text"), "Größe 日本 😀");
  assert.equal(await stdoutOf("cwd"), cwd);
  const onStdout = () => writeFileSync(join(cwd, "go"), "");
  assert.equal(await stdoutOf("stream", { onStdout }), "ab");
  assert.equal(
    await stdoutOf("variable", { envs: { ODD: SPECIAL_CHARACTERS } }),
    SPECIAL_CHARACTERS,
  );
  assert.ok((await run("fail")).error.name);
  await assert.rejects(run("spin", { timeoutMs: 2000 }), TimeoutError);
  assert.equal(await stdoutOf("kept"), "5");

  await sandbox.restartCodeContext(context);
  assert.equal(await stdoutOf("kept"), "");
  const pid = Number(await stdoutOf("pid"));
  const died = await run("spin", { onStdout: () => process.kill(pid, "SIGKILL") });
  assert.equal(died.error.name, "ContextRestarting");
  await sandbox.removeCodeContext(context);
}

describe("each language", { concurrency: true }, () => {
  for (const [language, cells] of Object.entries(table))
    test(language, () => checkLanguage(language, cells));
});
