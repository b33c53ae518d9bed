"""SCIM 2.0: a company's directory says who is a member, who has left, and who is in which group."""
