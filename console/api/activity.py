"""Approvals and operations, read-only."""

from typing import Any

from django.db.models import QuerySet
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework import mixins, serializers
from rest_framework.decorators import action
from rest_framework.generics import get_object_or_404
from rest_framework.request import Request

from approvals.models import Approval, BrokenGlass, Decision
from console import listings
from console.api import description
from console.api.base import FilteredViewSet
from console.downloads import download
from console.filters import ApprovalFilter, OperationFilter
from console.reports import decisions_csv
from foundation.db.planning import without_jit
from gateway.models import Operation
from gateway.operations import permissions
from tenants.models import Role


class OperationSerializer(serializers.ModelSerializer[Operation]):
    actor = serializers.EmailField(source="actor.email")
    arguments = serializers.JSONField(source="masked_arguments")
    rule = serializers.JSONField()
    object_version = serializers.JSONField()
    url = serializers.URLField()
    plan = serializers.UUIDField(source="plan_id", allow_null=True)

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
            *("arguments", "rule", "object_version", "reported_error", "created_at", "updated_at", "url"),
            *("plan", "step"),
        )


class DecisionSerializer(serializers.ModelSerializer[Decision]):
    by = serializers.EmailField(source="user.email")
    decision = serializers.ChoiceField(Decision.Kind.choices, source="kind")
    is_signed = serializers.SerializerMethodField()

    def get_is_signed(self, decision: Decision) -> bool:
        return decision.signature is not None

    class Meta:
        model = Decision
        fields = ("by", "decision", "comment", "digest", "at", "is_superseded", "is_signed")


class BrokenGlassSerializer(serializers.ModelSerializer[BrokenGlass]):
    reviewer = serializers.EmailField(source="reviewer.email", allow_null=True)

    class Meta:
        model = BrokenGlass
        fields = ("reason", "at", "reviewer", "finding", "reviewed_at")


class NeedSerializer(serializers.Serializer[Any]):
    approvers = serializers.CharField(source="group")
    quorum = serializers.IntegerField()


class ApprovalSerializer(serializers.ModelSerializer[Approval]):
    operation = OperationSerializer(allow_null=True)
    decisions = DecisionSerializer(many=True)
    effect = serializers.CharField(source="summary.effect")
    requester = serializers.EmailField(source="summary.requester")
    needs = NeedSerializer(many=True)
    broken_glass = BrokenGlassSerializer(allow_null=True)

    class Meta:
        model = Approval
        fields = (
            *("id", "status", "approvers", "quorum", "needs", "reason", "created_at", "expires_at"),
            *("effect", "requester", "decisions", "broken_glass", "operation"),
        )


class OwnStatus(serializers.Serializer[Any]):
    status = serializers.SlugField(required=False, allow_blank=True)


class _ActivityViewSet(mixins.ListModelMixin, mixins.RetrieveModelMixin, FilteredViewSet):
    ordering = "-created_at"
    lookup_value_regex = "[0-9a-f-]{36}"
    other_parameters = ("cursor", "limit", "status")

    def filter_queryset(self, queryset: Any) -> Any:
        status = self.query(OwnStatus).get("status")
        return super().filter_queryset(queryset.filter(status=status) if status else queryset)

    @without_jit()
    def list(self, request: Request, *args: Any, **kwargs: Any) -> Any:
        return super().list(request, *args, **kwargs)

    def get_object(self) -> Any:
        found = get_object_or_404(self.filter_queryset(self.get_queryset()).values("pk"), pk=self.kwargs["pk"])
        return self.as_listed(self.get_queryset()).get(**found)


@extend_schema_view(list=extend_schema(parameters=[OwnStatus, *description.of_filter(OperationFilter)]))
class OperationViewSet(_ActivityViewSet):
    """Writes and long-running reads, newest first. Admins and auditors see all, and others what concerns them."""

    roles = None
    filter = OperationFilter
    queryset = Operation.objects.none()
    serializer_class = OperationSerializer
    large_columns = ("masked_arguments", "effect", "target", "object_version")

    def get_queryset(self) -> QuerySet[Operation]:
        return (permissions.visible_to if self.detail else permissions.listed_for)(self.actor)

    def as_listed(self, matching: QuerySet[Operation]) -> QuerySet[Operation]:
        return listings.operations_for_the_api()


@extend_schema_view(list=extend_schema(parameters=[OwnStatus, *description.of_filter(ApprovalFilter)]))
class ApprovalViewSet(_ActivityViewSet):
    """Approval requests with their decisions, newest first. Nothing in this API can decide one."""

    filter = ApprovalFilter
    queryset = Approval.objects.none()
    roles = tuple(Role)
    serializer_class = ApprovalSerializer
    large_columns = ("request", "operation__masked_arguments")

    def get_queryset(self) -> QuerySet[Approval]:
        return (permissions.approvals_visible_to if self.detail else permissions.approvals_listed_for)(self.actor)

    def as_listed(self, matching: QuerySet[Approval]) -> QuerySet[Approval]:
        return listings.approvals_for_the_api()

    @extend_schema(parameters=description.of_filter(ApprovalFilter), responses={(200, "text/csv"): OpenApiTypes.STR})
    @action(detail=False)
    def csv(self, request: Request, **_: str) -> Any:
        """Who decided what, for a spreadsheet: a row for each decision, with its effect, requester and outcome."""
        lines = decisions_csv(self.parameters(ApprovalFilter), self.actor)
        return download(lines, f"{self.actor.tenant}-approvals.csv", "text/csv; charset=utf-8")
