// Pauses, copies and volumes through E2B's JavaScript SDK. pausing/test_copies.py runs this file, with
// the variables of a gateway.
import assert from "node:assert/strict";
import { test } from "node:test";

import { Sandbox, Volume } from "@e2b/code-interpreter";

assert.match(process.env.E2B_API_URL, /^http:\/\/localhost:/);
assert.equal(process.env.E2B_VOLUME_API_URL, process.env.E2B_API_URL);

test("a sandbox with a volume is paused, forked and saved as a snapshot", async () => {
  const volume = await Volume.create("from-js");
  await volume.writeFile("/notes/a.txt", "text", { force: true });
  const sandbox = await Sandbox.create("base", { volumeMounts: { "/data": volume } });
  await sandbox.runCode("x = open('/data/notes/a.txt').read(); open('/data/b', 'w').write(x)");
  assert.equal(await sandbox.pause(), true);
  assert.equal((await sandbox.getInfo()).state, "paused");
  await sandbox.connect();
  assert.equal(await volume.readFile("/b"), "text");

  const [fork] = await sandbox.fork();
  const { snapshotId } = await sandbox.createSnapshot();
  for (const copy of [fork, await Sandbox.create(snapshotId)]) {
    assert.equal((await copy.runCode("len(x)")).text, "4");
    await copy.kill();
  }
  await sandbox.kill();
  assert.equal(await Sandbox.deleteSnapshot(snapshotId), true);
  assert.equal(await Volume.destroy(volume.volumeId), true);
});
