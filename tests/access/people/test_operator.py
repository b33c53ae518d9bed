from concurrent.futures import ThreadPoolExecutor
from unittest import mock

from django.core.management import call_command

from access import throttle
from foundation.concurrency.threads import release_connection


def test_changing_a_password_from_the_command_line_leaves_an_event(acme):
    with mock.patch("platform_core.management.commands.changepassword.getpass", return_value="a long new password"):
        call_command("changepassword", acme.email("ben"))
    assert acme.user("ben").check_password("a long new password")
    assert [(event.actor, event.subject) for event in acme.events("user.password_changed")] == [
        ("operator", acme.email("ben"))
    ]


def test_attempts_at_the_same_moment_do_not_get_past_a_throttle():
    def attempt(_):
        try:
            return throttle.allows("test", "someone", per_minute=5)
        finally:
            release_connection()

    with mock.patch("access.throttle.time", time=lambda: 0), ThreadPoolExecutor(12) as pool:
        assert sum(pool.map(attempt, range(36))) == 5
