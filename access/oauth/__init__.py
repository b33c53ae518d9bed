"""The authorization server: django-oauth-toolkit, subclassed for several tenants and for real hosts."""
