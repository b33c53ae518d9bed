// A server on the official TypeScript SDK that asks its question on the session's standing stream.
import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";

const sessions = new Map();

async function newSession() {
  const server = new McpServer({ name: "asking", version: "1" });
  server.registerTool("paint", {}, async () => {
    const requestedSchema = { type: "object", properties: { colour: { type: "string" } } };
    const answer = await server.server.elicitInput({ message: "Which colour?", requestedSchema });
    return { content: [{ type: "text", text: `painted ${answer.content.colour}` }] };
  });
  const transport = new StreamableHTTPServerTransport({
    sessionIdGenerator: randomUUID,
    onsessioninitialized: (id) => sessions.set(id, transport),
  });
  await server.connect(transport);
  return transport;
}

createServer(async (request, response) => {
  const transport = sessions.get(request.headers["mcp-session-id"]) ?? (await newSession());
  await transport.handleRequest(request, response);
}).listen(process.env.PORT, "127.0.0.1", () => console.log("listening"));
