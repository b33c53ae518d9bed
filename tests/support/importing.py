import io

from django.core.management import call_command


def sync(world, connection, *options):
    output = io.StringIO()
    call_command(
        "sync",
        "--tenant",
        world.slug,
        "--connection",
        connection,
        *map(str, options),
        stdout=output,
        stderr=io.StringIO(),
    )
    return output.getvalue()
