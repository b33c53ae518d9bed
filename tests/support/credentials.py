"""Made-up credentials of each shape. They are built at run time, so that no scanner finds one in the repository."""

import json
import random
import string
import textwrap
from base64 import b64encode, urlsafe_b64encode
from typing import NamedTuple
from urllib.parse import quote

ALPHANUMERIC = string.ascii_letters + string.digits
URL_SAFE = ALPHANUMERIC + "-_"
CAPITALS = string.ascii_uppercase + "234567"
HEX = "0123456789abcdef"


class Planted(NamedTuple):
    shape: str
    # What a service would return.
    text: str
    # The part of it that must not survive.
    secret: str


def armoured(kind: str, body: str) -> str:
    return f"-----BEGIN {kind}-----\n{body}\n-----END {kind}-----\n"


def key_lines(random: random.Random, size: int = 400, width: int = 64) -> list[str]:
    return textwrap.wrap(b64encode(b"\x30\x82" + random.randbytes(size)).decode(), width)


def planted(random: random.Random) -> list[Planted]:
    """One for each shape."""

    def some(count: int, alphabet: str = ALPHANUMERIC) -> str:
        return "".join(random.choices(alphabet, k=count))

    def base64(size: int) -> str:
        return b64encode(random.randbytes(size)).decode()

    def segment(value: object) -> str:
        return urlsafe_b64encode(json.dumps(value).encode()).decode().rstrip("=")

    tokens = {
        "age_secret_key": "AGE-SECRET-KEY-1" + some(58, CAPITALS),
        "aws_access_key": "AKIA" + some(16, CAPITALS),
        "google_api_key": "AIza" + some(35, URL_SAFE),
        "google_oauth_token": "ya29." + some(120, URL_SAFE),
        "google_client_secret": "GOCSPX-" + some(28, URL_SAFE),
        "azure_client_secret": some(3) + "8Q~" + some(34),
        "digitalocean_token": "dop_v1_" + some(64, HEX),
        "github_token": "ghp_" + some(36),
        "gitlab_token": "glpat-" + some(20, URL_SAFE),
        "slack_token": f"xoxb-{some(12, string.digits)}-{some(13, string.digits)}-{some(24)}",
        "stripe_key": "sk_live_" + some(99),
        "webhook_secret": "whsec_" + some(32),
        "npm_token": "npm_" + some(36),
        "pypi_token": "pypi-AgEIcHlwaS5vcmc" + some(150, URL_SAFE),
        "rubygems_token": "rubygems_" + some(48, HEX),
        "docker_token": "dckr_pat_" + some(27, URL_SAFE),
        "vault_token": "hvs.CAES" + some(91, URL_SAFE),
        "anthropic_key": "sk-ant-api03-" + some(93, URL_SAFE) + "AA",
        "openai_key": "sk-proj-" + some(156, URL_SAFE),
        "huggingface_token": "hf_" + some(34, string.ascii_letters),
        "sendgrid_key": f"SG.{some(22, URL_SAFE)}.{some(43, URL_SAFE)}",
        "shopify_token": "shpat_" + some(32, HEX),
        "atlassian_token": f"ATATT3{some(177, URL_SAFE)}={some(8, HEX).upper()}",
        "grafana_token": f"glsa_{some(32)}_{some(8, HEX)}",
        "signalbox_token": "sbx_" + some(43, URL_SAFE),
        "jwt": f"{segment({'alg': 'HS256'})}.{segment({'sub': some(8)})}.{some(43, URL_SAFE)}",
    }
    in_context = {
        "aws_secret_key": ("aws_secret_access_key = {}", base64(30)),
        "aws_session_token": ("export AWS_SESSION_TOKEN={}", base64(200)),
        "azure_storage_key": ("AccountName=shop;AccountKey={};EndpointSuffix=core.windows.net", base64(64)),
        "azure_shared_access_key": ("SharedAccessKeyName=send;SharedAccessKey={}", base64(32)),
        "azure_sas_signature": ("https://shop.example/a.txt?sv=2022-11-02&sig={}&sp=r", quote(base64(32), safe="")),
        "slack_webhook": ("https://hooks.slack.com/services/T0A1B2C3D/B0A1B2C3D/{}", some(24)),
        "discord_webhook": ("https://discord.com/api/webhooks/1234567890/{}", some(68, URL_SAFE)),
        "authorization_header": ("curl -H 'Authorization: Bearer {}' https://shop.example", some(40)),
        "url_password": ("DATABASE_URL=postgres://shop:{}@db.example:5432/shop", some(16)),
    }
    lines = key_lines(random)
    return [
        Planted("private_key", armoured("RSA PRIVATE KEY", "\n".join(lines)), lines[1]),
        *(Planted(shape, f"the job used {token} and failed", token) for shape, token in tokens.items()),
        *(Planted(shape, text.format(secret), secret) for shape, (text, secret) in in_context.items()),
    ]
