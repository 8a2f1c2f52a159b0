"""Lets through only a plain SELECT on the offered tables. A read-only transaction alone would not do: in one,
a privileged user can still read the server's files, end other sessions or reach another database."""

import logging
from collections.abc import Collection

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.scope import traverse_scope

from vestige.stores.base import BadCall

DIALECTS = {"sqlite": "sqlite", "postgresql": "postgres"}
_CHANGES = (exp.DML, exp.DDL, exp.Command, exp.Into, exp.Lock, exp.Dot, exp.Placeholder, exp.Parameter)
# As sqlglot names them, which is the same for every database.
_FUNCTIONS = frozenset(
    """abs age and avg case cast ceil coalesce concat concat_ws count current_date current_timestamp date date_part
    date_trunc datetime day dense_rank exists extract floor group_concat if initcap json_extract json_extract_scalar
    julianday left length lower max min month nullif or rank regexp_like regexp_i_like replace right round row_number
    split_part starts_with str_position str_to_date strftime substring sum time_to_str timestamp_trunc to_char trim
    ts_or_ds_to_timestamp upper year collate""".split()  # noqa: SIM905
)

logging.getLogger("sqlglot").setLevel(logging.ERROR)


def checked_select(statement: str, dialect: str, tables: Collection[str]) -> tuple[str, list[str]]:
    """The statement written out again, so that the database runs what was checked, and the tables it reads."""
    try:
        trees = [tree for tree in sqlglot.parse(statement, read=DIALECTS[dialect]) if tree is not None]
        if len(trees) != 1 or not isinstance(trees[0], exp.Query) or trees[0].find(*_CHANGES):
            raise BadCall("only one plain SELECT is allowed")
        for function in trees[0].find_all(exp.Func):
            name = (function.name if isinstance(function, exp.Anonymous) else function.sql_name()).lower()
            if name not in _FUNCTIONS:
                raise BadCall(f"the function {name} is not allowed")
        # A name that a WITH clause gives hides a table only inside its own scope.
        own = {
            id(table)
            for scope in traverse_scope(trees[0])
            for table in scope.tables
            if not table.db and table.name in scope.cte_sources
        }
        read = [".".join(part.name for part in t.parts) for t in trees[0].find_all(exp.Table) if id(t) not in own]
        read += [one.args["field"].name for one in trees[0].find_all(exp.In) if one.args.get("field")]
        offered = {name.casefold() for name in tables}
        if strangers := [name for name in read if name.casefold().removeprefix("public.") not in offered]:
            raise BadCall(f"there is no table {strangers[0]}")
        return trees[0].sql(dialect=DIALECTS[dialect], comments=False), list(dict.fromkeys(read))
    except (SqlglotError, RecursionError) as error:
        raise BadCall("this is not valid SQL") from error
