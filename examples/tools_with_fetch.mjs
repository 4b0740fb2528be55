// Runs a cell that calls this program's own function, with nothing but fetch.
//
//     cellrun serve &
//     node examples/tools_with_fetch.mjs
const url = process.env.CELLRUN_URL ?? "http://localhost:49999";
const headers = process.env.CELLRUN_TOKEN ? { "X-Access-Token": process.env.CELLRUN_TOKEN } : {};

// The prices stay in this process. The cell gets only the answers to its calls.
const prices = new Map([
  ["apple", 3],
  ["pear", 4],
]);

function priceOf(fruit) {
  if (!prices.has(fruit)) throw new RangeError(`no price for ${fruit}`);
  return prices.get(fruit);
}

const tools = [
  {
    name: "price_of",
    description: "Returns the price of one fruit.",
    parameters: { type: "object", properties: { fruit: { type: "string" } }, required: ["fruit"] },
  },
];

const code = `
total = 0
for fruit in basket:
    try:
        total += price_of(fruit)
    except ToolError as error:
        print(error)
print("total:", total)`;

async function post(path, body) {
  const reply = await fetch(url + path, { method: "POST", headers, body: JSON.stringify(body) });
  if (!reply.ok) throw new Error(`${reply.status}: ${await reply.text()}`);
  return reply;
}

async function* readEvents(reply) {
  let rest = "";
  for await (const text of reply.body.pipeThrough(new TextDecoderStream())) {
    const lines = (rest + text).split("\n");
    rest = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}

function answer({ call_id, args, kwargs }) {
  try {
    return { call_id, value: priceOf(args[0] ?? kwargs.fruit) };
  } catch ({ name, message }) {
    return { call_id, error: { name, message } };
  }
}

const reply = await post("/execute", {
  code,
  tools,
  variables: { basket: ["apple", "kiwi", "pear"] },
});
const resultsPath = `/executions/${reply.headers.get("X-Execution-Id")}/tool-results`;
for await (const event of readEvents(reply)) {
  if (event.type === "tool_call") await post(resultsPath, answer(event));
  else if (event.type === "stdout") process.stdout.write(event.text);
  else if (event.type === "error") throw new Error(event.traceback || event.value);
}
