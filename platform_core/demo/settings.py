from platform_core.settings import *  # noqa: F403
from platform_core.settings import INSTALLED_APPS as _PLATFORM_APPS

SIGNALBOX_APPS = ["incidents"]
INSTALLED_APPS = [*_PLATFORM_APPS, *SIGNALBOX_APPS]
