// Lists, calls, is asked a question and hears of an edit, with either major version of the TypeScript client.
const [major, url] = process.argv.slice(2);
const options = { requestInit: { headers: { Authorization: `Bearer ${process.env.TOKEN}` } } };
const answer = async () => ({ action: "accept", content: { name: "Ada" } });

let heard;
const changed = new Promise((resolve) => (heard = resolve));
const identity = { name: "tests", version: "1" };
const settings = { capabilities: { elicitation: { form: {} } }, listChanged: { tools: { onChanged: () => heard() } } };

let client;
if (major === "1") {
  const { Client } = await import("@modelcontextprotocol/sdk/client/index.js");
  const { StreamableHTTPClientTransport } = await import("@modelcontextprotocol/sdk/client/streamableHttp.js");
  const { ElicitRequestSchema } = await import("@modelcontextprotocol/sdk/types.js");
  client = new Client(identity, settings);
  client.setRequestHandler(ElicitRequestSchema, answer);
  await client.connect(new StreamableHTTPClientTransport(new URL(url), options));
} else {
  const { Client, StreamableHTTPClientTransport } = await import("@modelcontextprotocol/client");
  client = new Client(identity, { ...settings, versionNegotiation: { mode: "auto" } });
  client.setRequestHandler("elicitation/create", answer);
  await client.connect(new StreamableHTTPClientTransport(new URL(url), options));
}

await client.listTools();
for (const [name, args] of [["test_custom_header", { region: "Zürich" }], ["test_streaming_elicitation", {}]]) {
  console.log((await client.callTool({ name, arguments: args })).content[0].text);
}
await client.callTool({ name: "test_trigger_tool_change", arguments: {} });
await changed;
console.log(`Heard of the edit in ${client.transport.protocolVersion}.`);
await client.close();
process.exit(0);
