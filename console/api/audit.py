"""The audit log: a feed to poll, exports, verification and receipts."""

from typing import Any
from uuid import UUID

from django.shortcuts import get_object_or_404
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import pagination, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

from audit import keys
from audit.export import export, export_csv
from audit.models import Event, Head
from audit.receipts import issue_receipt
from audit.verification import verify_stored
from console.api import description
from console.api.base import FilteredViewSet, TenantViewSet
from console.downloads import attachment, download
from console.filters import EventFilter
from gateway.operations import permissions
from tenants.models import Role

# How many events one filtered poll looks through.
_WINDOW = 100_000


class Position(serializers.Serializer[Any]):
    after = serializers.IntegerField(min_value=0, max_value=2**62, default=0, help_text="The last `seq` seen.")
    limit = serializers.IntegerField(min_value=1, max_value=1000, default=100)


class EventPages(pagination.BasePagination):
    def paginate_queryset(self, queryset: Any, request: Request, view: Any = None) -> list[Any]:
        after, limit = map(view.query(Position).get, ("after", "limit"))
        end = Head.objects.values_list("seq", flat=True).first() or 0
        last = max(after, min(end, after + _WINDOW))
        events = list(queryset.filter(seq__gt=after, seq__lte=last).order_by("seq")[:limit])
        reached = events[-1].seq if len(events) == limit else last
        self._poll = replace_query_param(request.build_absolute_uri(), "after", reached)
        self._has_more = reached < end
        return events

    def get_paginated_response(self, data: Any) -> Response:
        return Response({"results": data, "next": self._poll if self._has_more else None, "poll": self._poll})

    def get_paginated_response_schema(self, schema: Any) -> Any:
        return description.page_of(schema["items"], "poll")


class AuditViewSet(FilteredViewSet):
    roles = (Role.AUDITOR, Role.ADMIN)
    filter = EventFilter
    other_parameters = ("after", "limit")
    pagination_class = EventPages

    @extend_schema(
        parameters=[Position, *description.of_filter(EventFilter)],
        responses={200: description.EVENT},
    )
    def list(self, request: Request, **_: str) -> Response:
        """Events, oldest first. They commit in the order of their numbers, so following `poll` never skips one."""
        events: Any = self.paginate_queryset(self.filter_queryset(Event.objects.all()))
        return self.get_paginated_response([event.as_json() for event in events])

    @extend_schema(responses={(200, "application/jsonl"): OpenApiTypes.STR})
    @action(detail=False)
    def export(self, request: Request, **_: str) -> Any:
        """The whole chain as JSON Lines, ending in a signed checkpoint."""
        return download(export(by=self.actor.email), f"{self.actor.tenant}-audit.jsonl", "application/jsonl")

    @extend_schema(parameters=description.of_filter(EventFilter), responses={(200, "text/csv"): OpenApiTypes.STR})
    @action(detail=False)
    def csv(self, request: Request, **_: str) -> Any:
        """The matching events for a spreadsheet, newest first."""
        form = self.filters()
        lines = export_csv(form.narrow(Event.objects.all()), by=self.actor.email, filters=form.given)
        return download(lines, f"{self.actor.tenant}-audit.csv", "text/csv; charset=utf-8")

    @extend_schema(request=None, responses=OpenApiTypes.OBJECT)
    @action(detail=False, methods=["post"])
    def verify(self, request: Request, **_: str) -> Response:
        """Follow the stored chain, and return its signed checkpoint. A broken chain gives 409."""
        return Response(verify_stored(by=self.actor.email))

    @extend_schema(responses={(200, "application/x-pem-file"): OpenApiTypes.STR})
    @action(detail=False)
    def key(self, request: Request, **_: str) -> Any:
        """The public key that checks checkpoints and receipts."""
        return attachment(keys.public_key_pem(), "signalbox-audit-key.pem", "application/x-pem-file")


class ReceiptViewSet(TenantViewSet):
    roles = (Role.AUDITOR, Role.ADMIN)

    @extend_schema(responses=OpenApiTypes.OBJECT)
    def retrieve(self, request: Request, pk: UUID, **_: str) -> Response:
        """A finished operation's signed receipt."""
        get_object_or_404(permissions.visible_to(self.actor), pk=pk)
        return Response(issue_receipt(str(pk), by=self.actor.email))
