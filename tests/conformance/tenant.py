import secrets
from pathlib import Path
from types import SimpleNamespace

from catalog.formats import yamltext
from tests.conformance.fixtures import tools
from tests.support.world import World


def fixtures_tenant():
    """An ordinary tenant that exposes all of the bundle to its one member."""
    source = Path(__file__).with_name("bundle.yaml").read_text()
    bundle = yamltext.load(source)
    keys = {"tools": "name", "prompts": "name", "runbooks": "uri"}
    toolset = {section: [item[key] for item in bundle[section]] for section, key in keys.items()}
    source += yamltext.dump({"toolsets": [{"name": "all", "groups": ["everyone"], **toolset}]})
    world = World(SimpleNamespace(url=""), source)
    tools.editors.append(lambda kind, key: world.edit(kind, key, title=secrets.token_hex(4)))
    return world
