"""Single sign-on through a tenant's own OpenID Connect provider, with allauth running the protocol."""
