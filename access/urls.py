from allauth.account import views as account
from django.http import HttpRequest, HttpResponse
from django.urls import include, path, re_path
from django.views.decorators.csrf import csrf_exempt

from access.people import links
from access.sso import views as sso

_PROVIDER = r"^sso/(?P<provider_id>[a-z0-9_-]+\.[A-Za-z0-9_.-]+)"

# Only these of allauth's pages: there is no sign-up, and an email address is an identity that nobody edits.
_accounts = [
    path("login/", account.login, name="account_login"),
    path("logout/", account.logout, name="account_logout"),
    path("inactive/", account.account_inactive, name="account_inactive"),
    path("reauthenticate/", account.reauthenticate, name="account_reauthenticate"),
    path("password/change/", account.password_change, name="account_change_password"),
    path("password/set/", account.password_set, name="account_set_password"),
    path("password/reset/", account.password_reset, name="account_reset_password"),
    path("password/reset/done/", account.password_reset_done, name="account_reset_password_done"),
    path("password/reset/key/done/", account.password_reset_from_key_done, name="account_reset_password_from_key_done"),
    re_path(
        r"^password/reset/key/(?P<uidb36>[0-9A-Za-z]+)-(?P<key>.+)/$",
        account.password_reset_from_key,
        name="account_reset_password_from_key",
    ),
    path("2fa/", include("allauth.mfa.urls")),
    path("link/<str:secret>", links.follow_link, name="signin_link"),
    path("sso/", sso.choose, name="single_sign_on"),
    re_path(rf"{_PROVIDER}/login/$", sso.login, name="openid_connect_login"),
    re_path(rf"{_PROVIDER}/callback/$", sso.callback, name="openid_connect_callback"),
]


@csrf_exempt
def _scim(request: HttpRequest, tenant: str, path: str | None = None) -> HttpResponse:
    # Its library takes almost half a second to load.
    from access.scim import views

    return views.serve(request, tenant, path or "")


urlpatterns = [
    path("", include("access.oauth.urls")),
    path("accounts/", include(_accounts)),
    re_path(r"^scim/v2/t/(?P<tenant>[a-z0-9_-]{1,40})(?P<path>/.*)?$", _scim, name="scim"),
]
