"""Programs from npm, on the Node.js that is installed beside them."""

from tests.support.browser import require
from tests.support.processes import ROOT, Process

FOLDER = ROOT / "tests" / "node"


def node(script, *arguments, **variables):
    return Process([require(str(FOLDER / "node_modules/node/bin/node")), FOLDER / script, *arguments], **variables)
