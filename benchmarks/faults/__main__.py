import argparse
import asyncio
import sys
import time
from collections import Counter
from contextlib import ExitStack

from benchmarks.faults import checks
from benchmarks.faults.hosts import HELD, Hosts
from benchmarks.faults.schedule import Schedule
from benchmarks.faults.system import TENANTS, System
from benchmarks.rig import report


async def _is_back(system: System, before: Hosts) -> bool:
    hosts = Hosts(system.port, system.seeded, approved=before.approved)
    await asyncio.gather(*(work(tenant, HELD) for work in (hosts.write, hosts.plan) for tenant in TENANTS * 2))
    return set(hosts.writes.values()) == {"succeeded"} and set(hosts.replies) == {200} and not hosts.wrong


def main(stack: ExitStack, *, calls: int) -> None:
    system = System(stack)
    hosts, started = Hosts(system.port, system.seeded), time.monotonic()
    schedule = Schedule(system, hosts, calls=calls, pause=10 if calls else 1)
    asyncio.run(hosts.run(schedule.run()))
    report("Rounds of faults", f"{schedule.rounds} in {time.monotonic() - started:.0f} s")
    report("The full disk", "a tmpfs" if system.disk.is_mounted else "a limit on the size of files")
    report("Replies", str(dict(hosts.replies)))
    report("Successes", str(dict(hosts.successes)))
    report("Writes and steps", str(dict(Counter(hosts.writes.values()))))
    report("Plans", str(dict(Counter(plan.status for plan in hosts.plans.values()))))

    schedule.expect_shared_limits()
    missed = schedule.missed + ["service came back unaided"] * (not asyncio.run(_is_back(system, hosts)))
    findings = checks.findings(system, hosts) | {"expected, and did not happen": missed}
    for name, found in findings.items():
        report(name.capitalize(), f"{len(found)} {found[:3] or ''}")
    if failures := [name for name, found in findings.items() if found]:
        logs = "".join(service.output[-3000:] for service in (*system.webs, *system.workers))
        sys.exit(f"{logs}\nFailed: {'; '.join(failures)}.")
    print("Every chain verifies, and nothing was lost or done twice.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="benchmarks.faults")
    parser.add_argument("--calls", type=int, default=100_000, help="go on until this many calls have had a result")
    parser.add_argument("--short", dest="calls", action="store_const", const=0, help="one quick round of faults")
    with ExitStack() as running:
        main(running, calls=parser.parse_args().calls)
