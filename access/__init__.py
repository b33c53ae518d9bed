"""OAuth, sign-in, and the way from a bearer token to a principal."""
