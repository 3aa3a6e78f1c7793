"""Serves fakesnow on the loopback port that is the argument, with four of its gaps filled."""

import asyncio
import functools
import sys

import pyarrow as pa
import uvicorn
from fakesnow import arrow, copy_into
from fakesnow.server import app, shared_fs
from starlette.types import Receive, Scope, Send

# fakesnow forgets a stage's file format and assumes CSV. The ADBC driver's stage holds Parquet.
vars(copy_into)["CopyParams"] = functools.partial(copy_into.CopyParams, file_format=copy_into.ReadParquet())

# Its sessions are always in UTC, and it does not know the statement that says so.
shared_fs.nop_regexes = ["ALTER SESSION SET TIMEZONE = 'UTC'"]

without_nulls = arrow.timestamp_to_sf_struct


def with_nulls(times: "pa.ChunkedArray[pa.TimestampScalar]") -> pa.StructArray:
    """fakesnow sends a NULL timestamp as the start of 1970."""
    parts = without_nulls(times)
    assert isinstance(parts, pa.StructArray)
    return pa.StructArray.from_arrays(parts.flatten(), fields=list(parts.type), mask=times.combine_chunks().is_null())


vars(arrow)["timestamp_to_sf_struct"] = with_nulls

turn = asyncio.Lock()


async def one_at_a_time(scope: Scope, receive: Receive, send: Send) -> None:
    """The driver uploads and copies at once in one session, which fakesnow refuses."""
    async with turn:
        await app(scope, receive, send)


uvicorn.run(one_at_a_time, host="127.0.0.1", port=int(sys.argv[1]), lifespan="off", access_log=False)
