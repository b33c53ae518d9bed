from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse


def form_expired(request: HttpRequest, reason: str = "") -> HttpResponse:
    if request.path == reverse("account_logout"):
        return redirect("account_logout")
    message = (
        "Nothing was saved. The form was opened before you switched tenant or signed in again. Go back, copy what "
        "you typed, and reload the page."
    )
    return render(request, "pages/notice.html", {"title": "This form is out of date", "message": message}, status=403)
