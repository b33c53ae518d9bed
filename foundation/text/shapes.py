"""What well-known credentials look like, as RE2 patterns over bytes.

A pattern reads text that may be escaped any number of times, as JSON inside a JSON string is. What it captures holds
whole escapes only, so that JSON stays valid when that is replaced.
"""

from typing import NamedTuple

PRIVATE_KEY = "private_key"
URL_PASSWORD = "url_password"
AUTHORIZATION = "authorization_header"

LINE_BREAK = r"(?:[\r\n]|\\+[rn])"
SPACE = r"(?:[ \t]|\\+t)"
# Some JSON writers and all forms escape the signs in Base64.
BASE64_SIGN = r"(?:[+/]|\\+/|\\+u002[bBfF]|%2[bBfF])"
EQUALS = r"(?:=|%3[dD]|\\+u003[dD])"

_SLASH = r"(?:\\*/|%2[fF])"
_BASE64 = rf"(?:[A-Za-z0-9]|{BASE64_SIGN})"
_PADDED = rf"(?:{_BASE64}|{EQUALS})"
# A word also starts after an escape or a terminal's colour code, although those end in a letter or a digit.
_START = r"(?:\b|_|\\[bfnrt]|\\u[[:xdigit:]]{4}|\\x[[:xdigit:]]{2}|%(?:25)?[[:xdigit:]]{2}|\[[0-9;]*m)"
# For a secret that may start with a sign.
_ANY_START = rf"(?:^|[^\w\\]|{_START})"
# What stands between a label and its value in JSON, YAML, XML, code, a form, or a pair of name and value.
_PUNCTUATION = rf"""(?:[\s"'`:>,\[]|\\+["'nrt]|%2[02]|%3[aA]|{EQUALS})+"""
_IS = rf"{_PUNCTUATION}(?:(?i:values?){_PUNCTUATION})?"

# A key's lines may be indented, joined by spaces, quoted in code or a list, commented out, or part of a diff.
_GAP = r"""(?:[\s"',+#>-]|\\+["nrt]|%0[aAdD]|%20|&#(?:1[03]|x[aAdD]);)"""
_BEGIN = r"BEGIN(?:[ +]|%20)(?:[A-Z0-9-]+(?:[ +]|%20)){0,3}(?:PRIVATE|SECRET)(?:[ +]|%20)KEY"
_HEADER = (
    r"Proc-Type: ?4,ENCRYPTED|DEK-Info: ?[\w-]+,[[:xdigit:]]+"
    rf"""|(?:Version|Comment|Subject|Charset|Hash): (?:-?(?:[^-\\\r\n]|\\+[u/"]))*{LINE_BREAK}"""
)
# Words are too short to pass for lines of a key. A short last line counts only where the key or the text ends.
_KEY_MATERIAL = (
    rf"({_PADDED}{{32,}}(?:{_GAP}+{_PADDED}{{32,}})*)(?:"
    rf"((?:{_GAP}+{_PADDED}{{2,31}})?(?:{_GAP}+=[A-Za-z0-9+/]{{4}})?){_GAP}*(?:-END|- END|Private-MAC)"
    rf"""|((?:{LINE_BREAK}{SPACE}*)+{_PADDED}{{8,31}})(?:\\*"|\.\.\.|\xe2\x80\xa6|{LINE_BREAK}*$))?"""
)

# A log, a search or a listing puts its own text before each line of a key.
_PREFIXED = rf"""{LINE_BREAK}+(?:[^\r\n\\"]|\\+t)*?(?:[ \t:|\]-]|\\+t)"""
_PREFIXED_KEY = (
    rf"(?:{_PREFIXED}[\w,-]*){{0,3}}?{_PREFIXED}({_PADDED}{{48,}}(?:{_PREFIXED}{_PADDED}{{48,}})*)"
    rf"(?:({_PREFIXED}{_PADDED}{{2,47}}){_PREFIXED}-+END)?"
)
_AZURE_END = rf"(?:{BASE64_SIGN}ASt|ACDb){_BASE64}{{6}}{EQUALS}{{2}}"
_USER = r"""[^\s/?#\\":,|<>]*|<[\w-]+>"""
_PASSWORD = r"""(?:[^\s/?#\\"@]|\\+u00(?:2[67bB]|[a-fA-F][[:xdigit:]]))"""
_IN_A_FORM = r"(?:[\w.~*!-]|%25|%2[1468-9a-eA-E]|%3[bBdD])"


class Shape(NamedTuple):
    name: str
    # A short pattern that is part of every match. One pass looks for all hints, and only their shapes are then tried.
    hint: str
    # The secret runs from the first group to the last one that took part in the match.
    pattern: str
    # If set, only the last word of each line in that stretch is the secret.
    is_by_line: bool = False


def _token(name: str, prefix: str, rest: str, *, before: str = "") -> Shape:
    return Shape(name, f"{_START}(?:{prefix})", f"{_START}((?:{prefix}){rest}){before}")


def _after(name: str, label: str, rest: str) -> Shape:
    return Shape(name, label, f"(?:{label}){rest}")


def _whole(name: str, pattern: str) -> Shape:
    return Shape(name, pattern, pattern)


# Where two shapes match the same text, the earlier one names it.
SHAPES = (
    _after(PRIVATE_KEY, _BEGIN, rf"(?: BLOCK)? ?----{_GAP}*(?:(?:{_HEADER}){_GAP}*)*{_KEY_MATERIAL}"),
    _after(PRIVATE_KEY, _BEGIN, rf"(?: BLOCK)?-+{_PREFIXED_KEY}")._replace(is_by_line=True),
    _after(PRIVATE_KEY, "Private-Lines: ", rf"\d+{_GAP}+{_KEY_MATERIAL}"),
    _token("age_secret_key", "AGE-SECRET-KEY-(?:PQ-)?1", "[A-Za-z0-9]{50,}"),
    _token("aws_access_key", "AKIA|ASIA|ABIA|ACCA", "[A-Z0-9]{16}", before=r"(?:\b|_)"),
    _after(
        "aws_secret_key",
        "(?i:secret[_. -]?access[_. -]?key|aws[_. -]?secret(?:[_. -]?key)?)",
        f"{_IS}({_BASE64}{{40,}}{EQUALS}*)",
    ),
    # Beside its id, as in the file that AWS offers for download, it needs no label.
    _after(
        "aws_secret_key",
        "(?:AKIA|ASIA)[A-Z0-9]{16}",
        rf"{_PUNCTUATION}(?:(?i:secret[\w-]*|password){_PUNCTUATION})?({_BASE64}{{40}})(?:[^\w+/=]|$)",
    ),
    _after("aws_session_token", "(?i:(?:session|security)[_. -]?token)", f"{_IS}({_BASE64}{{100,}}{EQUALS}*)"),
    _token("aws_session_token", "IQoJb3JpZ2lu|F[Qw]oGZXIvYXdz", f"{_BASE64}{{88,}}{EQUALS}*"),
    _token("google_api_key", "AIza", r"[\w-]{35,}"),
    _token("google_oauth_token", r"ya29\.", r"(?:[a-z]\.)?[\w-]{20,}(?:\.[\w-]{20,})*"),
    _token("google_oauth_token", f"1{_SLASH}{_SLASH}0", r"[\w-]{40,}"),
    _token("google_client_secret", "GOCSPX-", r"[\w-]{20,}"),
    _after("azure_storage_key", "(?i:account_?key|storage_(?:access_)?key)", f"{_IS}({_BASE64}{{86}}{EQUALS}{{2}})"),
    # Newer keys of storage accounts and Cosmos DB carry a mark, so they need no label.
    Shape(
        "azure_storage_key",
        _AZURE_END,
        f"{_ANY_START}({_BASE64}{{76}}{_AZURE_END})",
    ),
    _after("azure_shared_access_key", "SharedAccessKey", f"{_IS}({_BASE64}{{43}}{EQUALS})"),
    _after(
        "azure_sas_signature",
        f"{_START}sig{EQUALS}",
        rf"((?:{_BASE64}|%252[bBfF]){{43}}(?:{EQUALS}|%253[dD]))",
    ),
    Shape("azure_client_secret", "[78]Q~", rf"{_ANY_START}([\w~.-]{{3}}[78]Q~[\w~.-]{{31,}})"),
    _token("digitalocean_token", "do[opr]_v1_", "[A-Za-z0-9]{32,}"),
    _token("github_token", "gh[pousr]_", r"[A-Za-z0-9]{20,}\w*"),
    _token("github_token", r"gh[su]_\d+_", r"eyJ[\w-]+\.[\w-]+\.[\w-]+"),
    _token("github_token", "github_pat_", r"[A-Za-z0-9]{20,}\w*"),
    _token(
        "gitlab_token",
        "gl(?:pat|oas|dt|rtr?|cbt|ptt|ft|imt|agent|soat|ffct|wt)-|GR1348941",
        r"[\w-]{20,}(?:\.[0-9a-z]{2}\.[0-9a-z]{9,}|\.[0-9a-z]{9,})?",
    ),
    _token("slack_token", r"(?:xoxe\.)?xox[abceoprs]-\d|xapp-\d|xwfp-\d", r"[A-Za-z0-9-]{15,}"),
    _after(
        "slack_webhook",
        rf"hooks\.slack(?:-gov)?\.com{_SLASH}",
        rf"(?:services|workflows|triggers|commands|actions){_SLASH}(?:[A-Z0-9]+{_SLASH}){{2,3}}([A-Za-z0-9]{{16,}})",
    ),
    _after(
        "discord_webhook", rf"discord(?:app)?\.com{_SLASH}api{_SLASH}webhooks", rf"{_SLASH}\d+{_SLASH}([\w-]{{60,}})"
    ),
    _token("stripe_key", "[sr]k_(?:live|test)_|sk_org_", "[A-Za-z0-9]{16,}"),
    _token("webhook_secret", "whsec_", f"{_BASE64}{{24,}}{EQUALS}*"),
    _token("npm_token", "npm_", "[A-Za-z0-9]{36,}"),
    _token("pypi_token", "pypi-", r"(?:Ag[\w-]{50,}|[\w-]{85,})"),
    _token("rubygems_token", "rubygems_", "[0-9a-f]{48}[A-Za-z0-9]*"),
    _token("docker_token", "dckr_[po]at_", r"[\w-]{20,}"),
    _token("vault_token", r"hv[sbr]\.", r"[A-Za-z0-9]{24}[\w-]*"),
    _token("vault_token", r"hvs\.CAES|hvb\.AAAA", r"[\w-]{20,}"),
    _token("anthropic_key", "sk-ant-", r"[a-z]+\d\d-[\w-]{20,}"),
    _token("openai_key", "sk-(?:proj|svcacct|admin)-", r"[\w-]{40,}"),
    _token("openai_key", "sk-", r"(?:[\w-]{20,}T3BlbkFJ[\w-]{20,}|[A-Za-z0-9]{48,})"),
    _token("huggingface_token", "hf_", "[A-Za-z0-9]{34,}"),
    _token("sendgrid_key", r"SG\.", r"[\w-]{20,24}\.[\w-]{39,}"),
    _token("shopify_token", "shp(?:at|ca|pa|ss)_", "[A-Za-z0-9]{32,}"),
    _token("atlassian_token", "ATATT3|ATCTT3", rf"[\w-]{{50,}}(?:{EQUALS}[[:xdigit:]]{{8}})?"),
    _token("grafana_token", "glsa_|glc_", rf"{_BASE64}{{32,}}(?:_[[:xdigit:]]{{8}}|{EQUALS}*)"),
    _token("signalbox_token", "sbx_", r"[\w-]{43,}"),
    _token("jwt", "eyJ", r"[\w-]{10,}\.(?:eyJ|ewo)[\w-]{4,}\.[\w-]{20,}"),
    _after(
        AUTHORIZATION,
        "(?i:authorization)",
        rf"""{_IS}(?i:bearer|basic|token)(?: +|%20|\+)(?:token=(?:\\*")?)?"""
        rf"((?:[\w~-]|{BASE64_SIGN})(?:[.:|]?(?:[\w~-]|{BASE64_SIGN})){{5,}}{EQUALS}*)",
    ),
    _whole(URL_PASSWORD, rf":\\*/\\*/(?:{_USER}):({_PASSWORD}+(?:@[\w.:!$%*+=^~-]*)*)@"),
    _whole(URL_PASSWORD, rf"%3[aA]%2[fF]%2[fF]{_IN_A_FORM}*%3[aA]({_IN_A_FORM}+)%40"),
)
