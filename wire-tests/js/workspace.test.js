// Tests files, watches, commands and terminals through E2B's JavaScript SDK.
// workspace/test_workspace.py runs this file, and points the SDK at its server.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { test } from "node:test";

import * as e2b from "@e2b/code-interpreter";

assert.match(process.env.E2B_SANDBOX_URL, /^http:\/\/localhost:/);
const sandbox = await e2b.Sandbox.create();
const { files, commands, pty } = sandbox;

test("files are written and read in every way", async () => {
  const data = randomBytes(3_000_000);
  for (const options of [{}, { useOctetStream: true }, { gzip: true }]) {
    await files.write("js/data", new Blob([data]), options);
    assert.ok(data.equals(await files.read("js/data", { format: "bytes" })));
  }
  await files.write("js/data", new Blob([data]).stream());
  const stream = await files.read("js/data", { format: "stream" });
  assert.ok(data.equals(await new Response(stream).bytes()));
  assert.equal((await files.read("js/data", { format: "blob" })).size, data.length);
  assert.equal((await fetch(await sandbox.downloadUrl("js/data"))).status, 200);
});

test("unusual file names are preserved", async () => {
  const names = ["a b+c", "back\\slash\\", "new\nline", 'q"uote', "日本語😀"];
  await files.writeFiles(names.map((name) => ({ path: `js/names/${name}`, data: name })));
  const entries = await files.list("js/names");
  assert.deepEqual(
    entries.map(({ name }) => name),
    names,
  );
  for (const { path, name } of entries) assert.equal(await files.read(path), name);
});

test("files are created, inspected, moved and removed", async () => {
  assert.deepEqual([await files.makeDir("js/d"), await files.makeDir("js/d")], [true, false]);
  await files.write("js/d/f", "four", { metadata: { colour: "teal" } });
  await files.rename("js/d/f", "js/d/g");
  const { size, type, metadata, modifiedTime } = await files.getInfo("js/d/g");
  assert.deepEqual([size, type, metadata], [4, "file", { colour: "teal" }]);
  assert.ok(modifiedTime.getFullYear() > 2000);
  await files.remove("js/d");
  assert.equal(await files.exists("js/d"), false);
});

test("a watch streams its events", async () => {
  await files.makeDir("js/watched/sub");
  const { promise, resolve } = Promise.withResolvers();
  const handle = await files.watchDir("js/watched", resolve, { recursive: true });
  await files.write("js/watched/sub/f", "x");
  const { name, type } = await promise;
  assert.deepEqual([name, type], ["sub/f", "create"]);
  await handle.stop();
});

test("commands run, take input, and can be reconnected to", async () => {
  const result = await commands.run("echo $A; pwd >&2", { envs: { A: "é😀" }, cwd: "/usr" });
  assert.deepEqual([result.stdout, result.stderr], ["é😀\n", "/usr\n"]);

  const first = await commands.run("cat", { background: true, stdin: true });
  assert.ok((await commands.list()).some(({ pid }) => pid === first.pid));
  await first.disconnect();
  const second = await commands.connect(first.pid);
  await commands.sendStdin(first.pid, "hello");
  await commands.closeStdin(first.pid);
  assert.equal((await second.wait()).stdout, "hello");
  assert.equal(await commands.kill(first.pid), false);
});

test("a terminal takes input, is resized and is killed", async () => {
  const { promise, resolve } = Promise.withResolvers();
  let shown = "";
  const onData = (bytes) => (shown += Buffer.from(bytes)).includes("30 100") && resolve();
  const { pid } = await pty.create({ cols: 80, rows: 24, onData: () => {} });
  const handle = await pty.connect(pid, { onData });
  await pty.resize(pid, { cols: 100, rows: 30 });
  await pty.sendInput(pid, Buffer.from("stty size\n"));
  await promise;
  assert.equal(await pty.kill(pid), true);
  await assert.rejects(handle.wait(), e2b.CommandExitError);
});

test("failures raise the matching SDK error", async () => {
  await assert.rejects(files.read("missing"), e2b.FileNotFoundError);
  await assert.rejects(files.list("missing"), e2b.FileNotFoundError);
  await assert.rejects(
    files.watchDir("missing", () => {}),
    e2b.FileNotFoundError,
  );
  await assert.rejects(files.read("."), e2b.InvalidArgumentError);
  await assert.rejects(files.read("f", { user: "ghost" }), e2b.AuthenticationError);
  await assert.rejects(commands.run("true", { user: "ghost" }), e2b.AuthenticationError);
  await assert.rejects(commands.run("true", { cwd: "missing" }), e2b.InvalidArgumentError);
  await assert.rejects(commands.run("exit 3"), { name: "CommandExitError", exitCode: 3 });
  await assert.rejects(commands.run("sleep 600", { timeoutMs: 200 }), e2b.TimeoutError);
  await assert.rejects(commands.connect(1), e2b.NotFoundError);
});
