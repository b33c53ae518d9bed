"""Building the connector that runs a tool."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from catalog.models import Tool
from catalog.policy.conditions import Condition, ConditionError
from connectors.base import Connector
from connectors.http.connector import HttpConnector
from connectors.http.jobs import Job
from connectors.http.mapping import HttpMapping
from connectors.python.connector import PythonConnector
from connectors.python.registry import PythonTool
from foundation.problems import Refused
from foundation.text.jsontext import JSON


def connector_for(row: Tool, function: PythonTool | None, schema: JSON, version_place: Sequence[str]) -> Connector:
    if function:
        return PythonConnector(function)
    assert row.connection is not None
    if row.mcp:
        # The SDK takes most of a second to import, which commands that call no tool should not pay.
        from connectors.mcp.connector import McpConnector

        return McpConnector(row.connection, row.mcp, schema, row.mcp_arguments)
    mapping, job = HttpMapping.model_validate(row.http), None
    if mapping.job:
        url, done = (
            _explaining("url", Condition(mapping.job.url).text),
            _explaining("done", Condition(mapping.job.done).holds),
        )
        is_success = _explaining("success", Condition(mapping.job.success).holds) if mapping.job.success else None
        job = Job(url, done, is_success, row.connection.origin)
    success = partial(_is_success, Condition(mapping.success)) if mapping.success else None
    return HttpConnector(row.connection, mapping, success, version_place, row, job)


def _explaining(key: str, evaluate: Callable[[JSON], Any]) -> Callable[[JSON], Any]:
    def evaluated(variables: JSON) -> Any:
        try:
            return evaluate(variables)
        except ConditionError as error:
            raise Refused(f"the job's `{key}` could not be evaluated ({error})") from None

    return evaluated


def _is_success(condition: Condition, variables: JSON) -> bool | None:
    status = variables["status"]
    if "status" not in condition.reads and not 200 <= status < 300:
        return None
    try:
        return condition.holds(variables)
    except ConditionError as error:
        raise Refused(
            f"The service answered HTTP {status}, but this tool's `success` could not be evaluated: {error}."
        ) from None
