"""What well-known hosts publish, for when their sites refuse requests from a data centre. A live copy always wins."""

from foundation.text.jsontext import JSON

_LOOPBACK = ["http://localhost/callback", "http://127.0.0.1/callback"]

KNOWN_DOCUMENTS: dict[str, JSON] = {
    "https://claude.ai/oauth/mcp-oauth-client-metadata": {
        "client_name": "Claude",
        "redirect_uris": ["https://claude.ai/api/mcp/auth_callback"],
    },
    "https://claude.ai/oauth/claude-code-client-metadata": {"client_name": "Claude Code", "redirect_uris": _LOOPBACK},
    "https://chatgpt.com/oauth/client.json": {
        "client_name": "ChatGPT",
        "redirect_uris": ["https://chatgpt.com/connector_platform_oauth_redirect"],
        "token_endpoint_auth_method": "private_key_jwt",
        "token_endpoint_auth_methods_supported": ["none", "private_key_jwt"],
        "jwks_uri": "https://chatgpt.com/oauth/jwks.json",
    },
    "https://chatgpt.com/oauth/codex/client.json": {"client_name": "Codex", "redirect_uris": _LOOPBACK},
    "https://vscode.dev/oauth/client-metadata.json": {
        "client_name": "Visual Studio Code",
        "redirect_uris": ["http://127.0.0.1:33418/", "https://vscode.dev/redirect"],
    },
}
