"""Approvals, operations and the audit log, read-only."""

from typing import Any

from django.db.models import QuerySet
from rest_framework import mixins, pagination, serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

from approvals.models import Approval, Decision
from audit.models import Event
from console.api.base import TenantViewSet
from gateway import actions
from gateway.models import Operation
from tenants.models import Role


class OperationSerializer(serializers.ModelSerializer[Operation]):
    actor = serializers.EmailField(source="actor.email")
    arguments = serializers.JSONField(source="masked_arguments")
    rule = serializers.JSONField()
    object_version = serializers.JSONField()
    url = serializers.URLField()

    class Meta:
        model = Operation
        fields = (
            *(
                "id",
                "status",
                "detail",
                "actor",
                "client_id",
                "client_name",
                "tool",
                "tool_version",
                "target",
                "effect",
            ),
            *("arguments", "rule", "object_version", "created_at", "updated_at", "url"),
        )


class DecisionSerializer(serializers.ModelSerializer[Decision]):
    by = serializers.EmailField(source="user.email")
    decision = serializers.ChoiceField(Decision.Kind.choices, source="kind")

    class Meta:
        model = Decision
        fields = ("by", "decision", "comment", "digest", "at")


class ApprovalSerializer(serializers.ModelSerializer[Approval]):
    operation = OperationSerializer()
    decisions = DecisionSerializer(many=True)

    class Meta:
        model = Approval
        fields = ("id", "status", "approvers", "quorum", "reason", "created_at", "expires_at", "decisions", "operation")


class _ActivityViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, TenantViewSet):
    ordering = "-created_at"

    def filter_queryset(self, queryset: Any) -> Any:
        status = self.request.query_params.get("status")
        return queryset.filter(status=serializers.SlugField().run_validation(status)) if status else queryset


class OperationViewSet(_ActivityViewSet):
    roles = None
    serializer_class = OperationSerializer

    def get_queryset(self) -> QuerySet[Operation]:
        return actions.visible_to(self.actor)


class ApprovalViewSet(_ActivityViewSet):
    roles = tuple(Role)
    serializer_class = ApprovalSerializer

    def get_queryset(self) -> QuerySet[Approval]:
        return actions.approvals_visible_to(self.actor)


class _Position(serializers.Serializer[Any]):
    after = serializers.IntegerField(min_value=0, max_value=2**62, default=0)
    limit = serializers.IntegerField(min_value=1, max_value=1000, default=100)


class EventPages(pagination.BasePagination):
    """Events commit in the order of their numbers, so polling with `after` can never skip one."""

    def paginate_queryset(self, queryset: Any, request: Request, view: Any = None) -> list[Any]:
        position = _Position(data=request.query_params)
        position.is_valid(raise_exception=True)
        after, limit = position.validated_data["after"], position.validated_data["limit"]
        events = list(queryset.filter(seq__gt=after).order_by("seq")[: limit + 1])
        page = events[:limit]
        self._poll = replace_query_param(request.build_absolute_uri(), "after", page[-1].seq if page else after)
        self._has_more = len(events) > limit
        return page

    def get_paginated_response(self, data: Any) -> Response:
        return Response({"results": data, "next": self._poll if self._has_more else None, "poll": self._poll})


class EventSerializer(serializers.BaseSerializer[Event]):
    def to_representation(self, event: Event) -> Any:
        return event.as_json()


class AuditViewSet(mixins.ListModelMixin, TenantViewSet):
    roles = (Role.AUDITOR, Role.ADMIN)
    serializer_class = EventSerializer
    pagination_class = EventPages

    def get_queryset(self) -> QuerySet[Event]:
        return Event.objects.all()
