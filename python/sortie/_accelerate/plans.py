"""Brings a plan from the host to sortie, if it means the same on both sides."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from datafusion import SessionContext
from datafusion.plan import LogicalPlan

from .. import _sortie
from .._sortie import NotSupportedError
from .session import Session

# These are the beginnings of the lines that the host prints for its logical operators.
_STATEMENTS = ("Analyze", "CopyTo", "DescribeTable", "Dml", "EmptyRelation", "Explain")
_SINK = re.compile(r"Aggregate|Distinct|Sort|Window|\w+ Join|.*<subquery>")

# With these options, planning lists the files and reads none of them.
_LISTING_ONLY = {
    "datafusion.execution.collect_statistics": "false",
    "datafusion.execution.target_partitions": "1",
    "datafusion.optimizer.enable_dynamic_filter_pushdown": "false",
}


def is_query(frame: Any) -> bool:
    """Whether `frame` has rows to compute, and changes nothing."""
    return len(frame.schema()) > 0 and not frame.logical_plan().display().startswith(_STATEMENTS)


def has_work_for_the_gpu(frame: Any) -> bool:
    """Whether `frame` is a query that does more than scan, filter and project."""
    unseen = [frame.logical_plan()] if is_query(frame) else []
    while unseen:
        if _SINK.match((node := unseen.pop()).display()):
            return True
        unseen.extend(node.inputs())
    return False


def translate(frame: Any, session: Session) -> _sortie.Query:
    """The host's `frame` as a query of sortie's. Any exception says why it cannot be one."""

    def either_plan() -> _sortie.Query:
        try:
            # All corrections apply to this plan.
            return _translate(frame.logical_plan(), session)
        except Exception:
            # Most subqueries can be serialized only once they have become joins.
            return _translate(frame.optimized_logical_plan(), session)

    return _sortie.call_with_a_deep_stack(either_plan)


def may_give(frame: Any, schema: Any, session: Session) -> bool:
    """Whether `schema` has the columns that `frame` declares, or else those that its rows have."""

    def matches(it: Any) -> bool:
        return bool(it.schema().names == schema.names and it.schema().types == schema.types)

    as_frame = session.plain.create_dataframe_from_logical_plan
    return matches(frame) or matches(as_frame(frame.optimized_logical_plan()))


def _translate(plan: Any, session: Session) -> _sortie.Query:
    codec = _sortie.TableCodec()
    context = session.plain.with_logical_extension_codec(codec)
    serialized = plan.to_bytes(context)
    # Functions are serialized by name, so this also finds those that replace a built-in one.
    if (copy := LogicalPlan.from_bytes(context, serialized)) != plan:
        raise NotSupportedError("serializing would change the plan, or one of its functions")
    tables = [_rows_in_memory(context.read_table(table)) for table in codec.tables()]
    query, scans_a_folder = session.connection.decode(serialized, tables)
    # A pattern is serialized as its folder, which may hold more files.
    if scans_a_folder and _file_list_sizes(plan, context) != _file_list_sizes(copy, context):
        raise NotSupportedError(
            "a pattern that leaves out files of its folder cannot be serialized"
        )
    return query


def _rows_in_memory(table: Any) -> object:
    if not table.execution_plan().display().startswith("DataSourceExec: partitions="):
        raise NotSupportedError("it reads a table that is neither files nor rows in memory")
    return table.__arrow_c_stream__()


def _file_list_sizes(plan: Any, context: Any) -> list[int]:
    """The serialized size of each scan of files. The bytes themselves may hold the time."""

    def sizes(node: Any) -> Iterator[int]:
        if node.display().startswith("DataSourceExec: file_groups="):
            yield len(node.to_bytes())
        for child in node.children():
            yield from sizes(child)

    config = context.copied_config()
    for name, value in _LISTING_ONLY.items():
        config = config.set(name, value)
    frame = SessionContext(config).create_dataframe_from_logical_plan(plan)
    return list(sizes(frame.execution_plan()))
