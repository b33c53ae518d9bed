"""W3C trace context, and OpenTelemetry spans if the operator has named a collector."""

import os
import re
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from opentelemetry import trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

_TRACEPARENT = re.compile(r"00-(?!0{32})([0-9a-f]{32})-[0-9a-f]{16}-([0-9a-f]{2})")
_NO_SPAN = nullcontext()
_tracer: trace.Tracer | None = None


def export_spans() -> Any:
    """Returns the provider, to shut down. It is not made the global one: libraries' own spans could hold payloads."""
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    global _tracer
    name = os.environ.get("OTEL_SERVICE_NAME", "signalbox")
    provider = TracerProvider(resource=Resource.create({"service.name": name}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    _tracer = provider.get_tracer("signalbox")
    return provider


def span(name: str, parent: Any, tenant: str) -> AbstractContextManager[trace.Span | None]:
    if _tracer is None:
        return _NO_SPAN
    context = TraceContextTextMapPropagator().extract({"traceparent": parent} if isinstance(parent, str) else {})
    # An exception's message may quote an argument.
    return _tracer.start_as_current_span(
        name,
        context,
        trace.SpanKind.SERVER,
        {"signalbox.tenant": tenant},
        record_exception=False,
        set_status_on_exception=False,
    )


def continue_trace(parent: Any = None) -> str:
    """A traceparent for our own span: in the caller's trace if it sent a valid one, otherwise in a new trace."""
    if _tracer and (ours := trace.get_current_span().get_span_context()).is_valid:
        return f"00-{ours.trace_id:032x}-{ours.span_id:016x}-{ours.trace_flags:02x}"
    match = _TRACEPARENT.fullmatch(parent) if isinstance(parent, str) else None
    random = os.urandom(24).hex()
    trace_id, flags = match.groups() if match else (random[:32], "00")
    return f"00-{trace_id}-{random[32:]}-{flags}"


def trace_id(traceparent: str) -> str:
    return traceparent[3:35]
