from django.dispatch import Signal

# Sent with `user_id`, `client_id` and `by`, in the tenant's scope, once a host's revocation has committed. It lets
# `gateway` hear from `access`, which are layers that do not import each other.
host_revoked = Signal()
