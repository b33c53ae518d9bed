"""The editor speaks of a bundle's keys. A form says the same with its labels."""

import re
from collections.abc import Mapping

# Advice that only makes sense to someone who writes YAML.
_IN_A_FORM = {
    r"; add a member to it, or list it under `groups`": "; add it under Groups first",
    r"; put it in quotes, and give a duration its unit": "",
    r"is not a property in input_schema": "is not one of the arguments",
    r"a connection needs a url, or for an MCP server on standard streams a command": "this is required",
    r"; give it under auth": "; give it under Credential",
    r"a tool needs a connection, or a python function": "choose a connection, or a Python function",
    r"write `from: request`": "choose the version at the time of the request",
    r"write `body: json` under http": "choose a JSON body",
    r"add `(\S+): \{in: header\}` under http.parameters": r"send \1 to a header under “Where arguments go”",
    r"has no `when`": "has no condition",
    r"a write that has `version`": "a write that is bound to a version",
    r"`type: \w+` (needs|does not take)": r"this credential \1",
    r", or a connection and its name there \(mcp\)": ", or a connection and its name there",
}
_KEY = re.compile(r"`(\w+)(?:: [^`]+)?`|(?<![\w'.{])([a-z]+(?:_[a-z]+)+)(?![\w'}])")


def in_words(message: str, labels: Mapping[str, object]) -> str:
    for pattern, words in _IN_A_FORM.items():
        message = re.sub(pattern, words, message)
    return _KEY.sub(lambda key: f"“{labels[name]}”" if (name := key[1] or key[2]) in labels else key[0], message)
