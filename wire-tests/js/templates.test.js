// Builds templates through E2B's JavaScript SDK. images/test_template_builds.py runs this file, with
// the variables of a gateway that has the image "small".
import assert from "node:assert/strict";
import { test } from "node:test";

import { Sandbox, Template } from "@e2b/code-interpreter";

assert.match(process.env.E2B_API_URL, /^http:\/\/localhost:/);
const small = () => Template({ fileContextPath: import.meta.dirname }).fromImage("small");

test("a template is built, tagged and used", async () => {
  const template = small()
    .setWorkdir("/app")
    .copy("package.json", "./", { mode: 0o600 })
    .runCmd("echo built | cat - package.json >both; echo logged");
  const messages = [];
  await Template.build(template, "from-js", {
    onBuildLogs: (entry) => messages.push(entry.message),
  });
  assert.ok(messages.includes("logged"));
  await Template.assignTags("from-js", "v1");
  assert.ok(await Template.exists("from-js"));

  const sandbox = await Sandbox.create("from-js:v1");
  assert.match(await sandbox.files.read("both"), /^built\n.*cellrun-wire-tests/s);
  await sandbox.kill();
});

test("a failed step is named", async () => {
  await assert.rejects(Template.build(small().runCmd("exit 9"), "fails"), /step 1 \(RUN exit 9\)/);
});
