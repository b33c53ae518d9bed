"""The product's own settings, in a data folder that lasts for one test run."""

import atexit
import os
import shutil
import tempfile

from platform_core import home
from tests.support import template

for _name in [
    name
    for name in os.environ
    if name.startswith(("SIGNALBOX_", "OTEL_")) or name in ("EMAIL_URL", "REDIS_URL") or name.lower().endswith("_proxy")
]:
    del os.environ[_name]
os.environ["SIGNALBOX_HOME"] = tempfile.mkdtemp(prefix="signalbox-tests-")
os.environ["SIGNALBOX_APPS"] = "incidents tests.support.toolbox tests.conformance.fixtures"
atexit.register(shutil.rmtree, os.environ["SIGNALBOX_HOME"], ignore_errors=True)
if os.environ.get("DATABASE_URL"):
    home.create()
else:
    template.copy_to(os.environ["SIGNALBOX_HOME"])

from platform_core.settings import *  # noqa: E402, F403
from platform_core.settings import DATABASES  # noqa: E402

# A file, or a database of this run's own, so that the server processes that tests start can share it.
_database = DATABASES["default"]
_database["TEST"] = {"NAME": _database["NAME"] if "sqlite" in _database["ENGINE"] else f"signalbox_test_{os.getpid()}"}

# Each of Django's test clients would otherwise index every static file first. Server processes still do.
SERVESTATIC_AUTOREFRESH = True
