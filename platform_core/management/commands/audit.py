import json
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from django.utils import timezone

from audit import keys, receipts, signatures
from audit.export import export, export_csv
from audit.models import Event
from audit.offline import verify_export
from audit.verification import verify_stored
from catalog.editing.kinds.base import OPERATOR
from foundation.text.jsontext import canonical
from gateway.jobs import retention
from platform_core.management.base import SignalboxCommand, duration_option, in_tenant, reading


class Command(SignalboxCommand):
    help = "Exports and verifies the audit log and receipts."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        log = actions.add_parser("export", help="print a tenant's log as JSON Lines, ending in a signed checkpoint")
        log.add_argument("--csv", action="store_true", help="for a spreadsheet; it cannot be verified")
        checkpoint = actions.add_parser("checkpoint", help="verify the stored log, and print its signed checkpoint")
        purge = actions.add_parser("purge", help="erase old payloads for good; the chain still verifies")
        purge.add_argument("--older-than", required=True, metavar="DURATION")
        receipt = actions.add_parser("receipt", help="print one operation's signed receipt")
        receipt.add_argument("operation")
        for action in (log, checkpoint, purge, receipt):
            action.add_argument("--tenant", required=True)
        actions.add_parser("key", help="print the public key")
        check_log = actions.add_parser("verify", help="check an export, with no database")
        check_log.add_argument(
            "--holding",
            type=Path,
            action="append",
            default=[],
            metavar="FILE",
            help="an earlier checkpoint or a receipt, which the export must agree with",
        )
        check_receipt = actions.add_parser("verify-receipt", help="check a receipt, with no database")
        for action in (check_log, check_receipt):
            action.add_argument("file", type=Path)
            action.add_argument("--key", type=Path, required=True, metavar="PEM")

    def needs_database(self, options: dict[str, Any]) -> bool:
        return not options["action"].startswith("verify")

    def handle(self, *, action: str, **options: Any) -> None:
        getattr(self, f"_{action.replace('-', '_')}")(**options)

    def _key(self, **_: Any) -> None:
        self.stdout.write(keys.public_key_pem())

    def _export(self, *, tenant: str, csv: bool, **_: Any) -> None:
        with in_tenant(tenant):
            by = OPERATOR.name
            for lines in export_csv(Event.objects.all(), by=by, filters={}) if csv else export(by=by):
                self.stdout.write(lines, ending="")

    def _checkpoint(self, *, tenant: str, **_: Any) -> None:
        with in_tenant(tenant):
            self.stdout.write(canonical(verify_stored(by=OPERATOR.name)))

    def _purge(self, *, tenant: str, older_than: str, **_: Any) -> None:
        before = timezone.now() - duration_option("--older-than", older_than)
        with in_tenant(tenant):
            retention.purge(before, by=OPERATOR.name)
        self.say(f"Payloads from before {before:%Y-%m-%d %H:%M} UTC are erased.")

    def _receipt(self, *, tenant: str, operation: str, **_: Any) -> None:
        with in_tenant(tenant):
            self.stdout.write(json.dumps(receipts.issue_receipt(operation, by=OPERATOR.name), indent=2))

    def _verify(self, *, file: Path, key: Path, holding: list[Path], **_: Any) -> None:
        public_key = _read_key(key)
        places = [place for path in holding for place in _signed_places(path, public_key)]
        with reading(file), file.open(encoding="utf-8-sig", errors="replace", newline="\n") as lines:
            checkpoint = verify_export(lines, public_key, holding=places)
        self.stdout.write(
            f"Verified: {checkpoint['seq']} events of {checkpoint['tenant']}, signed at {checkpoint['at']}."
        )

    def _verify_receipt(self, *, file: Path, key: Path, **_: Any) -> None:
        public_key = _read_key(key)
        with reading(file):
            receipt = receipts.read_statement(file.read_bytes())
            signatures.check("receipt", receipt, public_key)
        self.stdout.write(
            f"Verified: {receipt['tool']} by {receipt['actor']} in {receipt['tenant']}: {receipt['outcome']}."
        )


def _read_key(path: Path) -> Ed25519PublicKey:
    with reading(path):
        return signatures.read_public_key(path.read_bytes())


def _signed_places(path: Path, key: Ed25519PublicKey) -> list[tuple[int, str]]:
    with reading(path):
        return receipts.signed_places(receipts.read_statement(path.read_bytes()), key)
