"""How people sign in to the web pages."""
