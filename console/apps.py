from django.contrib.admin import apps


class AdminConfig(apps.SimpleAdminConfig):
    """Only the console's own admin classes are registered. Those of libraries know nothing about tenants."""

    default = False
    default_site = "console.site.ConsoleSite"
