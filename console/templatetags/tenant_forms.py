"""Replaces `{% csrf_token %}` in every template, the admin's own too, so that each form has its tenant and an id."""

import secrets
from typing import Any

from django import template
from django.template.defaulttags import CsrfTokenNode
from django.utils.html import format_html, format_html_join

OPENED_IN = "opened_in"
FORM_ID = "form_id"
register = template.Library()


@register.simple_tag(takes_context=True)
def csrf_token(context: Any) -> str:
    tenant = getattr(context.get("request"), "tenant", None)
    hidden = {FORM_ID: secrets.token_urlsafe(16)} | ({OPENED_IN: tenant.slug} if tenant else {})
    inputs = format_html_join("", '<input type="hidden" name="{}" value="{}">', hidden.items())
    return format_html("{}{}", CsrfTokenNode().render(context), inputs)
