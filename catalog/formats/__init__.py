"""The small languages that admins write: YAML documents, JSON Schema, templates and URI templates."""
