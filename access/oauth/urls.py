"""Each URL works with and without a trailing slash, because a redirect would lose a POST's body."""

from django.urls import re_path

from access.oauth import consent, discovery, registration, token_views
from access.oauth.cors import open_to_browsers

app_name = "oauth2_provider"

urlpatterns = [
    re_path(r"^oauth/authorize/?$", consent.ConsentView.as_view(), name="authorize"),
    re_path(r"^oauth/token/?$", open_to_browsers(token_views.TokenView.as_view()), name="token"),
    re_path(r"^oauth/revoke/?$", open_to_browsers(token_views.RevocationView.as_view()), name="revoke"),
    re_path(r"^oauth/register/?$", open_to_browsers(registration.register), name="register"),
    re_path(r"^\.well-known/oauth-authorization-server/?$", open_to_browsers(discovery.authorization_server)),
    re_path(r"^\.well-known/oauth-protected-resource(?P<path>/.+)?/?$", open_to_browsers(discovery.protected_resource)),
]
