"""frames.py FOLDER TRACE SQL...: what DuckDB finds in a Parquet export, and `load` in the trace."""

import json
import os
import sys
from pathlib import Path

import acceltrace
import duckdb

folder, trace, *queries = sys.argv[1:]
for table in Path(folder).iterdir():
    duckdb.read_parquet(f"{table}/*.parquet").create_view(table.name)
answers = {"duckdb": [duckdb.sql(query).pl().to_dicts() for query in queries]}

tables = acceltrace.load(trace, library="polars")
if os.fork() == 0:
    sys.exit()
os.wait()
answers["polars"] = {name: frame.to_dicts() for name, frame in tables.items()}
tables = acceltrace.load(Path(trace))
assert type(tables.calls).__module__.startswith("pandas")
answers["pandas"] = {
    name: json.loads(frame.to_json(orient="records")) for name, frame in tables.items()
}
print(json.dumps(answers))
