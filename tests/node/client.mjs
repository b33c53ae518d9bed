// The official TypeScript client, starting from the URL alone. Usage: client.mjs URL [CLIENT_METADATA_URL]
import { once } from "node:events";
import { createServer } from "node:http";
import { UnauthorizedError } from "@modelcontextprotocol/sdk/client/auth.js";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [url, clientMetadataUrl] = process.argv.slice(2);
const callback = createServer((_, response) => response.end("done")).listen(0, "127.0.0.1");
await once(callback, "listening");
const redirectUrl = `http://127.0.0.1:${callback.address().port}/callback`;

const saved = {};
const authProvider = {
  redirectUrl,
  clientMetadataUrl,
  clientMetadata: { client_name: "TypeScript", redirect_uris: [redirectUrl], token_endpoint_auth_method: "none" },
  clientInformation: () => saved.client,
  saveClientInformation: (client) => void (saved.client = client),
  tokens: () => saved.tokens,
  saveTokens: (tokens) => void (saved.tokens = tokens),
  codeVerifier: () => saved.verifier,
  saveCodeVerifier: (verifier) => void (saved.verifier = verifier),
  redirectToAuthorization: (target) => console.log(`${target}\nwaiting`),
};
const transport = () => new StreamableHTTPClientTransport(new URL(url), { authProvider });
const client = () => new Client({ name: "tests", version: "1" });

const first = transport();
await client().connect(first).catch((error) => {
  if (!(error instanceof UnauthorizedError)) throw error;
});
const [request] = await once(callback, "request");
await first.finishAuth(new URL(request.url, redirectUrl).searchParams.get("code"));

const signedIn = client();
await signedIn.connect(transport());
saved.tokens.access_token = "expired";
const result = await signedIn.callTool({ name: "get_service", arguments: { name: "checkout" } });
console.log(`release ${result.structuredContent.release} as ${saved.client.client_id}`);
process.exit(0);
