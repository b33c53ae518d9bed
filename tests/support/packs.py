from catalog.editing import bundles
from catalog.editing.kinds.base import Author
from catalog.formats import yamltext
from catalog.imports.packs import loader


def apply_as_admin(world, source, **options):
    with world.scope():
        return bundles.apply(source, by=Author(world.email("ana"), "console"), **options)


def add_pack(world, pack, connection, groups=("sre",), **options):
    bundle = loader.load(pack).bundle(world.slug, connection, groups=groups, **options)
    return apply_as_admin(world, yamltext.dump(bundle))
