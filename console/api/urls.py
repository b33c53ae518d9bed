from rest_framework.routers import SimpleRouter

from catalog.kinds import SECTIONS
from console.api import activity
from console.api.catalog import ItemViewSet

app_name = "api"

router = SimpleRouter()
for kind in SECTIONS:
    router.register(kind.section, type(f"{kind.name.title()}ViewSet", (ItemViewSet,), {"kind": kind}), kind.section)
router.register("approvals", activity.ApprovalViewSet, "approvals")
router.register("operations", activity.OperationViewSet, "operations")
router.register("audit", activity.AuditViewSet, "audit")

urlpatterns = router.urls
