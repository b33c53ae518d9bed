from html.parser import HTMLParser

from tests.support.world import KINDS


class Form(HTMLParser):
    """What a browser would submit from a page's edit form."""

    def __init__(self, page, within='id="content-main"'):
        super().__init__()
        self.values, self._open, self._in_template = {}, None, False
        self.feed(page.text[page.text.index(within) :])

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        if tag == "template" or self._in_template:
            self._in_template = True
        elif tag in ("select", "textarea"):
            self._open = (tag, given["name"])
        elif tag == "option" and self._open and ("selected" in given or self._open[1] not in self.values):
            self.values[self._open[1]] = [given.get("value")]
        elif (
            tag == "input"
            and "name" in given
            and given["type"] != "submit"
            and (given["type"] != "checkbox" or "checked" in given)
        ):
            self.values.setdefault(given["name"], []).append(given.get("value", "on" * (given["type"] == "checkbox")))

    def handle_data(self, data):
        if self._open and self._open[0] == "textarea":
            self.values[self._open[1]] = data.removeprefix("\n").replace("\n", "\r\n")

    def handle_endtag(self, tag):
        self._open = None if tag in ("select", "textarea") else self._open
        self._in_template &= tag != "template"


def rows(field, *added):
    """The values of a field that has only these new rows."""
    cells = {f"{field}-n{number}-{cell}": text for number, row in enumerate(added) for cell, text in row.items()}
    return cells | {f"{field}-row": [f"n{number}" for number in range(len(added))]}


def errors_of(response):
    return response.context["adminform"].form.errors


def url_of(world, kind, key, view="change"):
    with world.scope():
        row = KINDS[kind].find(key)
    return f"/admin/{row._meta.app_label}/{row._meta.model_name}/{row.pk}/{view}/"
