"""A list that can be millions of rows long. It is filtered and paged by position, and never counted."""

from datetime import datetime
from typing import Any, ClassVar

from django.core.exceptions import PermissionDenied, ValidationError
from django.http import Http404, HttpRequest, HttpResponse

from console.admin.base import ConsoleAdmin, M
from console.filters import Filter
from console.pages.base import show
from foundation.db.paging import newest_first


class LogAdmin(ConsoleAdmin[M]):
    filter: ClassVar[type[Filter]]
    template: ClassVar[str]

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        if not self.may_enter(request):
            raise PermissionDenied
        form, time = self.filter(request.GET, label_suffix=""), self.filter.time
        rows = form.narrow(self.get_queryset(request)) if form.is_valid() else self.model._default_manager.none()
        page = list(newest_first(rows, time, after=self._position(request))[: self.list_per_page + 1])
        last = page[-2] if len(page) > self.list_per_page else None
        return show(
            request,
            self.template,
            title=self.list_title,
            first_step=self.first_step,
            form=form,
            rows=page[: self.list_per_page],
            older=last and f"{getattr(last, time).isoformat()}_{last.pk}",
        )

    def _position(self, request: HttpRequest) -> tuple[datetime, Any] | None:
        if not request.GET.get("after"):
            return None
        moment, _, key = request.GET["after"].partition("_")
        try:
            return self.filter.base_fields["since"].clean(moment or "?"), self.opts.pk.to_python(key)
        except ValidationError:
            raise Http404 from None
