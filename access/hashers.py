import hashlib

from django.contrib.auth.hashers import PBKDF2PasswordHasher


class GeneratedSecretHasher(PBKDF2PasswordHasher):
    """For client secrets only. They are long and random, and a slow hash would let anonymous callers burn CPU."""

    algorithm = "generated_secret"
    iterations = 1
    digest = hashlib.sha256
