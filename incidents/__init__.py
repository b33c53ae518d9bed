"""An example domain app: incidents and deployments, offered as Python tools. Only the demo installs it."""
