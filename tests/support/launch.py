"""Runs the `signalbox` command with changes made from outside, so that the product knows nothing about tests.

loopback-documents   let client metadata documents come from loopback
die-at=N             SIGKILL this process at its Nth step: just before or after a commit, or an outbound write
"""

import os
import signal
import sys
from itertools import count

import django


def allow_loopback_documents():
    from access.oauth import documents
    from foundation.net.outbound import EgressPolicy

    documents.EGRESS = EgressPolicy(networks=("127.0.0.0/8",))


def die_at(fatal_step):
    from django.db import connection
    from django.db.backends.base.base import BaseDatabaseWrapper

    from audit import log
    from foundation.net import outbound
    from gateway.operations import store
    from tenants import revisions

    steps = count(1)
    commit, request = BaseDatabaseWrapper.commit, outbound.request

    def step(name):
        if next(steps) == fatal_step:
            print(f"dying {name}", flush=True)
            os.kill(os.getpid(), signal.SIGKILL)

    def noting(change):
        def noted(*args, **kwargs):
            connection.changed_operation = True
            return change(*args, **kwargs)

        return noted

    def deadly_commit(self):
        counts = self.__dict__.pop("changed_operation", False)
        counts and step("before a commit")
        commit(self)
        counts and step("after a commit")

    async def deadly_shared_commit(entry, change=None):
        change and step("before a commit")
        took = await record_async(entry, change)
        change and step("after a commit")
        return took

    record_async, log.record_async = log.record_async, deadly_shared_commit

    async def deadly_request(method, *args, **kwargs):
        response = await request(method, *args, **kwargs)
        step(f"after a {method}")
        return response

    store.commit, revisions.advance = noting(store.commit), noting(revisions.advance)
    BaseDatabaseWrapper.commit, outbound.request = deadly_commit, deadly_request


if __name__ == "__main__":
    from platform_core.cli import main

    split = sys.argv.index("--")
    os.environ["DJANGO_SETTINGS_MODULE"] = "platform_core.settings"
    django.setup()
    for change in sys.argv[1:split]:
        name, _, value = change.partition("=")
        die_at(int(value)) if name == "die-at" else allow_loopback_documents()
    sys.argv[1:] = sys.argv[split + 1 :]
    main()
