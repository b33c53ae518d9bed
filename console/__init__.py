"""For people and their scripts: Django admin, the pages beside it, and the REST API. No business rules."""
