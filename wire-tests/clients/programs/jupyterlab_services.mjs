// Uses a kernel as JupyterLab and VS Code do. Usage: node jupyterlab_services.mjs URL TOKEN
import assert from "node:assert/strict";
import services from "@jupyterlab/services";

const { KernelManager, KernelSpecManager, ServerConnection, SessionManager } = services;
const [baseUrl, token] = process.argv.slice(2);
const wsUrl = baseUrl.replace("http", "ws");
const serverSettings = ServerConnection.makeSettings({
  baseUrl,
  wsUrl,
  token,
  appendToken: true,
  WebSocket,
});

const specs = new KernelSpecManager({ serverSettings });
await specs.ready;
const kernelManager = new KernelManager({ serverSettings });
const sessions = new SessionManager({ serverSettings, kernelManager });
const session = await sessions.startNew({
  path: "a.ipynb",
  name: "a",
  type: "notebook",
  kernel: { name: specs.specs.default },
});
const { kernel } = session;

async function run(code, onMessage = () => {}) {
  const future = kernel.requestExecute({ code, allow_stdin: true });
  const outputs = {};
  future.onIOPub = (message) => {
    outputs[message.header.msg_type] = message.content;
    onMessage(message);
  };
  future.onStdin = ({ header }) => future.sendInputReply({ status: "ok", value: "Ada" }, header);
  const reply = (await future.done).content;
  return { ...outputs, reply };
}

assert.equal((await kernel.info).language_info.name, "python");
assert.equal((await run("name = input(); name")).execute_result.data["text/plain"], "'Ada'");
const plot = await run("import matplotlib.pyplot as plt; plt.plot([1]); plt.show()");
assert.deepEqual(Object.keys(plot.display_data.data).sort(), ["image/png", "text/plain"]);
assert.ok(
  (await kernel.requestComplete({ code: "nam", cursor_pos: 3 })).content.matches.includes("name"),
);

await run(`import comm
comm.get_comm_manager().register_target("echo", lambda c, m: c.send(buffers=m["buffers"]))`);
const comm = kernel.createComm("echo");
const echoed = new Promise((resolve) => (comm.onMsg = resolve));
comm.open({}, {}, [new Uint8Array([0, 255]).buffer]);
const [view] = (await echoed).buffers;
assert.deepEqual(
  [...new Uint8Array(view.buffer ?? view, view.byteOffset, view.byteLength)],
  [0, 255],
);

const interrupt = ({ header }) => header.msg_type === "stream" && kernel.interrupt();
assert.equal(
  (await run("print(flush=True)\nwhile True: pass", interrupt)).reply.ename,
  "KeyboardInterrupt",
);
await kernel.restart();
assert.equal((await run("name")).reply.ename, "NameError");
await session.shutdown();
process.exit(0); // the managers would poll for ever
