"""The credentials that go with calls to a service, and their renewal."""
