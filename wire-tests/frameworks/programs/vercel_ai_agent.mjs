// Runs an agent of the Vercel AI SDK, whose tools call E2B's SDK, and prints its answer as JSON.
// Usage: node vercel_ai_agent.mjs TASK [FILE_TO_UPLOAD...]
import { readFile } from "node:fs/promises";

import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { Sandbox } from "@e2b/code-interpreter";
import { generateText, stepCountIs, tool } from "ai";
import { z } from "zod";

const [prompt, ...uploads] = process.argv.slice(2);
const provider = createOpenAICompatible({ name: "local", baseURL: process.env.OPENAI_BASE_URL });
const sandbox = await Sandbox.create();

const tools = {
  runCode: tool({
    description: "Runs a notebook cell.",
    inputSchema: z.object({ code: z.string(), language: z.enum(["python", "javascript"]) }),
    async execute({ code, language }) {
      const { results, logs, error } = await sandbox.runCode(code, { language });
      return {
        results: results.map(({ text, png, chart }) => ({ text, png, chart })),
        logs,
        error,
      };
    },
  }),
  writeFile: tool({
    description: "Writes a text file.",
    inputSchema: z.object({ path: z.string(), content: z.string() }),
    execute: ({ path, content }) => sandbox.files.write(path, content),
  }),
  startServer: tool({
    description: "Starts a web server, and returns its public URL once it has printed something.",
    inputSchema: z.object({ command: z.string(), port: z.number() }),
    async execute({ command, port }) {
      const { promise: firstOutput, resolve: onStdout } = Promise.withResolvers();
      const { pid } = await sandbox.commands.run(command, { background: true, onStdout });
      return { pid, output: await firstOutput, url: `https://${sandbox.getHost(port)}` };
    },
  }),
  stopServer: tool({
    description: "Stops a web server.",
    inputSchema: z.object({ pid: z.number() }),
    execute: ({ pid }) => sandbox.commands.kill(pid),
  }),
  fetchUrl: tool({
    description: "Fetches a URL from outside the sandbox, as a user would.",
    inputSchema: z.object({ url: z.string() }),
    async execute({ url }) {
      const response = await fetch(url);
      return { status: response.status, body: await response.text() };
    },
  }),
};

try {
  for (const name of uploads) {
    await sandbox.files.write(name, new Blob([await readFile(name)]));
  }
  const model = provider("scripted");
  const { text } = await generateText({ model, tools, prompt, stopWhen: stepCountIs(30) });
  console.log(JSON.stringify({ answer: text }));
} finally {
  await sandbox.kill();
}
