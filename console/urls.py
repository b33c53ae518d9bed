from django.urls import include, path

from console.admin import site
from console.pages import operation

urlpatterns = [
    path("admin/", site.urls),
    path("t/<slug:tenant>/operations/<uuid:operation_id>", operation.page, name="operation"),
    path("t/<slug:tenant>/operations/<uuid:operation_id>/receipt", operation.receipt, name="receipt"),
    path("api/v1/t/<slug:tenant>/", include("console.api.urls")),
]
