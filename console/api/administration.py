"""The console's other features: bundles, history, connection tests, and the view as a member."""

from contextlib import nullcontext
from dataclasses import asdict
from typing import Any

from django.http import Http404, HttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from catalog.compiled.explanations import explain
from catalog.compiled.snapshots import catalog_for
from catalog.editing import bundles, history
from catalog.editing.kinds import CONNECTIONS, KINDS
from catalog.models import Version
from console.api import description
from console.api.base import TenantViewSet
from console.api.changes import ChangedItemSerializer, ReviewSerializer
from console.downloads import attachment
from gateway.changes.impact import Observer
from gateway.upstream.probes import probe
from tenants.actors import find_actor
from tenants.models import Role


class _AdminViewSet(TenantViewSet):
    roles = (Role.ADMIN,)


class ApplyOptions(serializers.Serializer[Any]):
    dry_run = serializers.BooleanField(default=False)
    prune = serializers.BooleanField(default=False, help_text="Also delete whatever the bundle does not list.")


class ImpactSerializer(serializers.Serializer[Any]):
    needs_review = serializers.BooleanField()
    loosenings = serializers.ListField(child=serializers.CharField())
    replay = serializers.ListField(child=serializers.CharField())
    voided = serializers.ListField(child=serializers.UUIDField(), source="voided_ids")


class AppliedSerializer(serializers.Serializer[Any]):
    dry_run = serializers.BooleanField()
    changes = ChangedItemSerializer(many=True)
    impact = ImpactSerializer(required=False)


class BundleViewSet(_AdminViewSet):
    @extend_schema(responses={(200, "application/yaml"): OpenApiTypes.STR})
    def retrieve(self, request: Request, **_: str) -> HttpResponse:
        """The tenant as YAML. It holds no secret."""
        return attachment(bundles.export(by=self.author), f"{self.actor.tenant}.yaml", "application/yaml")

    @extend_schema(
        parameters=[ApplyOptions],
        request={"application/yaml": OpenApiTypes.STR},
        responses={200: AppliedSerializer, 202: ReviewSerializer},
    )
    def create(self, request: Request, **_: str) -> Response:
        """Apply the body, which is a bundle as YAML or JSON: all of it, or none."""
        self.refuse_other_parameters("dry_run", "prune")
        options = self.query(ApplyOptions)
        observer, is_dry = Observer(), options["dry_run"]
        changes = bundles.apply(
            request.body, by=self.author, observe=observer.watching if is_dry else nullcontext, **options
        )
        impact = {"impact": observer.impact()} if is_dry else {}
        return Response(AppliedSerializer({"dry_run": is_dry, "changes": changes, **impact}).data)


class Item(serializers.Serializer[Any]):
    kind = serializers.ChoiceField(list(KINDS))
    key = serializers.CharField()


class RestoreSerializer(Item):
    number = serializers.IntegerField(min_value=1, max_value=2**31 - 1)


class VersionSerializer(serializers.ModelSerializer[Version]):
    document = serializers.SerializerMethodField()

    class Meta:
        model = Version
        fields = ("kind", "key", "number", "document", "author", "via", "at")

    def get_document(self, version: Version) -> dict[str, Any] | None:
        return KINDS[version.kind].for_admins(version.document) if version.document else None


class HistoryViewSet(mixins.ListModelMixin, _AdminViewSet):
    serializer_class = VersionSerializer
    ordering = "-number"
    queryset = Version.objects.none()

    @extend_schema(parameters=[Item])
    def list(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        """An item's versions, newest first. A deletion has no document."""
        item = self.query(Item)
        self.queryset = history.versions_of(KINDS[item["kind"]], item["key"])
        return super().list(request)

    @extend_schema(
        parameters=[description.IF_MATCH],
        request=RestoreSerializer,
        responses={200: VersionSerializer, 202: ReviewSerializer},
    )
    def create(self, request: Request, **_: str) -> Response:
        """Restore an earlier version, even of a deleted item."""
        wanted = RestoreSerializer(data=request.data)
        wanted.is_valid(raise_exception=True)
        kind, key, number = KINDS[wanted.data["kind"]], wanted.data["key"], wanted.data["number"]
        history.restore(kind, key, number, by=self.author, expected_version=self.expected_version)
        return Response(VersionSerializer(history.versions_of(kind, key).first()).data)


class ProbeSerializer(serializers.Serializer[Any]):
    ok = serializers.BooleanField()
    detail = serializers.CharField()


class ConnectionTestViewSet(_AdminViewSet):
    @extend_schema(request=None, responses=ProbeSerializer)
    def create(self, request: Request, key: str, **_: str) -> Response:
        """Test a connection without calling any of its tools."""
        connection = CONNECTIONS.find(key)
        if connection is None:
            raise Http404
        return Response(asdict(probe(connection, self.actor)))


class Viewpoint(serializers.Serializer[Any]):
    member = serializers.EmailField()
    toolset = serializers.CharField(default="")


class FindingSerializer(serializers.Serializer[Any]):
    kind = serializers.CharField()
    key = serializers.CharField()
    available = serializers.BooleanField()
    why = serializers.CharField()


class ExposureSerializer(serializers.Serializer[Any]):
    results = FindingSerializer(many=True)


class ExposureViewSet(_AdminViewSet):
    @extend_schema(parameters=[Viewpoint], responses=ExposureSerializer)
    def retrieve(self, request: Request, **_: str) -> Response:
        """Every item, whether this member has it, and why."""
        viewpoint = self.query(Viewpoint)
        actor = find_actor(user__email=viewpoint["member"].lower())
        if actor is None:
            raise Http404
        findings = explain(catalog_for(actor), actor, viewpoint["toolset"])
        return Response({"results": list(map(asdict, findings)), "next": None})
