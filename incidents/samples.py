"""Fictional services and incidents for the demo."""

from datetime import timedelta

from django.utils import timezone

from incidents.models import Deployment, Incident, Service

# For each service: release, summary, hours ago.
_DEPLOYMENTS = {
    "acme": {
        "checkout": [
            ("1.41.2", "Fix rounding of gift card balances", 96),
            ("1.42.0", "Show delivery dates in the basket", 30),
            ("1.43.0", "Switch to the pooled payment client", 2),
        ],
        "search": [("2.7.3", "Synonyms for shoe sizes", 200), ("2.8.0", "New ranking model", 27)],
        "payments": [("5.1.0", "Retry card checks", 300), ("5.2.0", "Add a second acquirer", 120)],
        "catalog": [("3.3.9", "Cache product images", 150), ("3.4.0", "Bulk price import", 5)],
    },
    "globex": {"checkout": [("7.0.1", "Spring campaign", 70), ("7.1.0", "New tax tables", 3)]},
}
# Service, severity, status, hours ago, title, summary.
_INCIDENTS = {
    "acme": [
        ("checkout", "sev1", "open", 1.8, "Checkout errors at the payment step", "18% of orders time out."),
        ("search", "sev3", "resolved", 26, "Slow search results", "The slowest searches take over 2 s."),
        ("catalog", "sev2", "open", 4, "Wrong prices on sale items", "Discounts are applied twice."),
    ],
    "globex": [("checkout", "sev2", "open", 2.5, "Tax missing from invoices", "Orders from two regions carry no tax.")],
}


def create(sample: str) -> None:
    """Put one of the samples into the tenant in scope."""
    now, services = timezone.now(), {}
    for name, history in _DEPLOYMENTS[sample].items():
        services[name] = service = Service.objects.create(name=name, release=history[-1][0], version=len(history))
        for release, summary, hours in history:
            at = now - timedelta(hours=hours)
            Deployment.objects.create(service=service, release=release, summary=summary, by="pipeline", at=at)
    for number, (name, severity, status, age, title, summary) in enumerate(_INCIDENTS[sample], 1):
        Incident.objects.create(
            reference=f"inc-{sample}-{number}",
            service=services[name],
            title=title,
            summary=summary,
            severity=severity,
            status=status,
            opened_at=now - timedelta(hours=age),
        )
