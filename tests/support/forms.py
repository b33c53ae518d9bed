from html.parser import HTMLParser

from tests.support.world import KINDS


class Form(HTMLParser):
    """What a browser would submit from a page's edit form."""

    def __init__(self, page):
        super().__init__()
        self.values, self._open = {}, None
        self.feed(page.text[page.text.index('id="content-main"') :])

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        if tag in ("select", "textarea"):
            self._open = (tag, given["name"])
        elif tag == "option" and "selected" in given:
            self.values.setdefault(self._open[1], []).append(given["value"])
        elif tag == "input" and given["type"] != "submit" and (given["type"] != "checkbox" or "checked" in given):
            self.values.setdefault(given["name"], []).append(given.get("value", "on" * (given["type"] == "checkbox")))

    def handle_data(self, data):
        if self._open and self._open[0] == "textarea":
            self.values[self._open[1]] = data.removeprefix("\n").replace("\n", "\r\n")

    def handle_endtag(self, tag):
        self._open = None if tag in ("select", "textarea") else self._open


def url_of(world, kind, key, view="change"):
    with world.scope():
        row = KINDS[kind].find(key)
    return f"/admin/{row._meta.app_label}/{row._meta.model_name}/{row.pk}/{view}/"
