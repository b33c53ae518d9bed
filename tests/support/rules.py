from catalog.policy.evaluation import Rules
from catalog.policy.policies import ToolFacts, governance_of


def verdict_of(rules, schema, arguments, actor=None, kind="read"):
    tool = ToolFacts("tool", kind)
    return Rules(governance_of(tool, rules, []), tool, schema).decide(arguments, actor, "tests")
