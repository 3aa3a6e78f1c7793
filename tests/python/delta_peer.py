"""Another Delta implementation, which reads the tests' tables and writes some for them to read."""

import json
import os
import sys
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from typing import cast

import pyarrow as pa
from arro3.core.types import ArrowStreamExportable
from deltalake import DeltaTable, QueryBuilder, write_deltalake


def read(path: str, later_than: str | None = None) -> None:
    """Prints the rows, on which the library's two readers must agree. `later_than` filters the column `at`."""
    table, query, filters = DeltaTable(path), "SELECT * FROM t", None
    if later_than:
        query += f" WHERE at > '{later_than}'"
        filters = [("at", ">", datetime.fromisoformat(later_than))]
    by_arrow = lines(table.to_pyarrow_table(filters=filters))
    by_sql = lines(pa.table(QueryBuilder().register("t", table).execute(query).read_all()))
    if by_arrow != by_sql:
        sys.exit(f"the readers differ:\n{by_arrow}\n{by_sql}")
    print(*by_arrow, sep="\n")


def lines(table: pa.Table) -> list[str]:
    return sorted(json.dumps(row, default=str) for row in table.to_pylist())


def stream(table: pa.Table) -> ArrowStreamExportable:
    """The two libraries spell this protocol differently."""
    return cast(ArrowStreamExportable, table)


def numbers(*ids: int, tier: int | None = None) -> ArrowStreamExportable:
    table = pa.table({"id": list(ids), "name": [f"n{id}" for id in ids]})
    return stream(table if tier is None else table.append_column("tier", pa.array([tier for _ in ids])))


def write(folder: str) -> None:
    """Makes one table for each thing that a reader must get right."""
    root = Path(folder)

    kinds = {
        "id": [1, 2],
        "day": [date(2026, 3, 1), None],
        "city": ["São Paulo/1: 100%", None],
        "at": [datetime(2026, 3, 1, 12, 0, 0, 250700, UTC), None],
        "price": [Decimal("1.50"), None],
        "tags": [["a", None], None],
        "place": [{"x": 1.5}, None],
    }
    write_deltalake(root / "partitioned", stream(pa.table(kinds)), partition_by=["day", "city"])
    DeltaTable(root / "partitioned").create_checkpoint()

    # Versions: 0 and 1 append, 2 compacts, 3 deletes, 4 appends with a new column.
    changed = root / "changed"
    write_deltalake(changed, numbers(1, 2))
    write_deltalake(changed, numbers(3), mode="append")
    DeltaTable(changed).optimize.compact()
    DeltaTable(changed).delete("id = 2")
    write_deltalake(changed, numbers(4, tier=9), mode="append", schema_mode="merge")

    write_deltalake(root / "mapped", numbers(1, 2), configuration={"delta.columnMapping.mode": "name"})

    write_deltalake(root / "checked", numbers(1))
    DeltaTable(root / "checked").alter.add_constraint({"positive": "id > 0"})


if __name__ == "__main__":
    if sys.argv[1] == "read":
        read(*sys.argv[2:])
    else:
        write(sys.argv[2])
    # Arrow's threads can abort an orderly exit.
    sys.stdout.flush()
    os._exit(0)
