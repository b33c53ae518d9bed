from django.urls import include, path
from django.views.generic import RedirectView

handler400 = "platform_core.outages.bad_request"
handler500 = "platform_core.outages.server_error"
urlpatterns = [
    path("", RedirectView.as_view(pattern_name="admin:index")),
    path("", include("access.urls")),
    path("", include("console.urls")),
]
