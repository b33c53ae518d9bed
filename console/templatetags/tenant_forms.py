"""Replaces `{% csrf_token %}` in every template, the admin's own too, so that no form can leave its tenant out."""

from typing import Any

from django import template
from django.template.defaulttags import CsrfTokenNode
from django.utils.html import format_html

OPENED_IN = "opened_in"
register = template.Library()


@register.simple_tag(takes_context=True)
def csrf_token(context: Any) -> str:
    token, tenant = CsrfTokenNode().render(context), getattr(context.get("request"), "tenant", None)
    return (
        format_html('{}<input type="hidden" name="{}" value="{}">', token, OPENED_IN, tenant.slug) if tenant else token
    )
