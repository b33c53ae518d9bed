from django.urls import include, path, register_converter
from django.urls.converters import StringConverter

from console.admin import site
from console.pages import connect, imports, operation


class NameConverter(StringConverter):
    regex = "[A-Za-z0-9_.-]+"


register_converter(NameConverter, "name")

urlpatterns = [
    path("admin/import/from/<int:object_id>/", imports.source, name="import_source"),
    path("admin/import/<int:object_id>/", imports.preview, name="import_preview"),
    path("admin/", site.urls),
    path("t/<slug:tenant>/connect/<name:name>/<int:member_id>", connect.page, name="connect"),
    path("t/<slug:tenant>/connect/<name:name>/callback", connect.callback, name="connect_callback"),
    path("t/<slug:tenant>/operations/<uuid:operation_id>", operation.page, name="operation"),
    path("t/<slug:tenant>/operations/<uuid:operation_id>/receipt", operation.receipt, name="receipt"),
    path("api/v1/t/<slug:tenant>/", include("console.api.urls")),
]
