"""Ready-made tools for well-known services. Each pack is a bundle in this folder."""
