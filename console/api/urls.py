from django.urls import path, re_path
from rest_framework.routers import SimpleRouter

from catalog.editing.kinds import SECTIONS
from console.api import activity, administration, audit, catalog, changes

app_name = "api"
router = SimpleRouter()
for kind in SECTIONS:
    router.register(kind.section, catalog.viewset_for(kind), kind.section)
router.register("history", administration.HistoryViewSet, "history")
router.register("changes", changes.ReviewViewSet, "changes")
router.register("approvals", activity.ApprovalViewSet, "approvals")
router.register("operations", activity.OperationViewSet, "operations")
router.register("audit", audit.AuditViewSet, "audit")

urlpatterns = [
    path("settings/", catalog.SettingsViewSet.as_view({"get": "retrieve", "patch": "partial_update"}), name="settings"),
    path("bundle/", administration.BundleViewSet.as_view({"get": "retrieve", "post": "create"}), name="bundle"),
    path("exposure/", administration.ExposureViewSet.as_view({"get": "retrieve"}), name="exposure"),
    re_path(
        r"^connections/(?P<key>[A-Za-z0-9_.-]+)/test/$",
        administration.ConnectionTestViewSet.as_view({"post": "create"}),
        name="connections-test",
    ),
    path("operations/<uuid:pk>/receipt/", audit.ReceiptViewSet.as_view({"get": "retrieve"}), name="receipt"),
    path("operations/<uuid:pk>/result/", audit.ResultViewSet.as_view({"get": "of_operation"}), name="operation-result"),
    path("audit/<int:seq>/result/", audit.ResultViewSet.as_view({"get": "of_event"}), name="event-result"),
    *router.urls,
]
