"""What credential masking finds in JSON and YAML files, and how long it takes, also on hostile texts.

Usage: python -m benchmarks.masking [PATH...]. It prints each hit, so do not give it files with real secrets.
"""

import json
import random
import sys
import time
import timeit
from base64 import b64encode, encodebytes
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from benchmarks import rig
from foundation.text.credentials import mask_credentials

SIZES = (1_000_000, 4_000_000)
TOKEN = "AKIA" + "A" * 16
BEGIN = "-----BEGIN " + "PRIVATE KEY-----\n"
EVERY_HINT = (
    f"{BEGIN}Private-Lines: AGE-SECRET-KEY-1 AKIA aws_secret sessiontoken IQoJb3JpZ2lu AIza ya29. 1//0 GOCSPX- "
    "AccountKey SharedAccessKey sig= 8Q~ dop_v1_ ghp_ ghs_1_ github_pat_ glpat- xoxb-1 hooks.slack.com/ sk_live_ "
    "discord.com/api/webhooks whsec_ npm_ pypi-Ag rubygems_ dckr_pat_ hvs.CAES sk-ant- sk-proj- hf_ SG. shpat_ "
    "ATATT3 glsa_ sbx_ eyJ authorization "
)


def values_in(paths: list[Path]) -> Iterator[tuple[Path, Any]]:
    """Each document, or None for a file that does not parse."""
    for path in paths:
        for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
            try:
                if file.suffix == ".json":
                    yield file, json.loads(file.read_bytes())
                elif file.suffix in (".yaml", ".yml"):
                    documents = list(YAML(typ="safe").load_all(file))
                    yield from ((file, json.loads(json.dumps(one, default=str))) for one in documents if one)
            except (OSError, TypeError, ValueError, YAMLError):
                yield file, None


def scan(paths: list[Path]) -> None:
    values, skipped, size, seconds = 0, 0, 0, 0.0
    hits: Counter[tuple[str, str]] = Counter()
    first_seen: dict[str, Path] = {}
    for file, value in values_in(paths):
        if value is None:
            skipped += 1
            continue
        found: dict[str, str] = {}
        seconds += timed(value, found)
        values, size = values + 1, size + len(json.dumps(value, separators=(",", ":")))
        for secret, shape in found.items():
            hits[shape, secret] += 1
            first_seen.setdefault(secret, file)
    rig.report("Scanned", f"{values} values, {size:,} bytes; {skipped} files did not parse")
    rig.report("Throughput", f"{size / 1e6 / (seconds or 1):.0f} MB/s")
    rig.report("Distinct hits", str(dict(Counter(shape for shape, _ in hits))))
    for (shape, secret), count in sorted(hits.items()):
        print(f"  {shape}: {secret[:60]!r}, in {count} values, first in {first_seen[secret]}")


def timed(value: Any, found: dict[str, str]) -> float:
    """Processor time, which other work on the machine changes little."""
    started = time.process_time()
    mask_credentials(value, found)
    return time.process_time() - started


def ordinary() -> dict[str, Any]:
    chance = random.Random(1)
    issues = [
        {
            "id": number,
            "url": f"https://forge.example/repos/shop/checkout/issues/{number}",
            "title": "The checkout service answers slowly",
            "commit": chance.randbytes(20).hex(),
            "user": {"login": "sam", "admin": False, "url": "https://forge.example/sam"},
        }
        for number in range(125)
    ]
    return {
        "tiny": {"id": 7, "status": "open"},
        "no secret": issues,
        "no secret, 125 ids in Base64": [
            issue | {"id": b64encode(b"010:Repository%d" % number).decode()} for number, issue in enumerate(issues)
        ],
        "one secret": [*issues, TOKEN],
    }


def hostile(size: int) -> dict[str, Any]:
    chance = random.Random(1)
    units = {
        "BEGIN": "-----BEGIN ",
        "key headers": f"{BEGIN}Comment: ",
        "keys": f"{BEGIN}{'A' * 64}\n",
        "://": "://",
        "://a:": "://a:",
        "URL passwords": "://:p@",
        "AKIA": "AKIA",
        "eyJ-": "eyJ-",
        "backslashes": "\\",
        "every hint": EVERY_HINT,
        "tokens": f"{TOKEN} ",
        "short Base64 texts": "YWJjZGVmZ2hpamts ",
        "tokens in short Base64 texts": f"{b64encode(TOKEN.encode()).decode()} ",
    }
    words = EVERY_HINT.split()
    return {name: unit * (size // len(unit)) for name, unit in units.items()} | {
        "hints at random": "-".join(chance.choices(words, k=size // 8))[:size],
        "one long key": BEGIN + f"{'A' * 63}\n" * (size // 64),
        "binary in Base64": encodebytes(chance.randbytes(size * 3 // 4)).decode(),
        "a file in Base64 with a token": encodebytes(b"some text\n" * (size * 3 // 40) + TOKEN.encode()).decode(),
        "a list of tokens": [f"AKIA{number:016}" for number in range(size // 23)],
    }


if __name__ == "__main__":
    if sys.argv[1:]:
        scan([Path(argument) for argument in sys.argv[1:]])
    for name, value in ordinary().items():
        best = min(timeit.repeat(partial(mask_credentials, value), number=100, repeat=20)) / 100
        rig.report(f"{len(json.dumps(value, separators=(',', ':'))):,} bytes, {name}", f"{best * 1e6:.1f} µs")
    small, large = map(hostile, SIZES)
    for name in small:
        rig.report(
            f"1 and 4 MB of {name}", ", ".join(f"{timed(each[name], {}) * 1e3:.0f} ms" for each in (small, large))
        )
