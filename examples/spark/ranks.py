"""The per-rank part of `acceltrace summary`, as a Spark job over a Parquet export.

    acceltrace export job/ --format parquet --table device_ops,ranges -o job.parquet
    spark-submit ranks.py job.parquet

It prints `spread` and `straggler` as `acceltrace summary --json` has them under `ranks`.
"""

from __future__ import annotations

import json
import sys

from pyspark.sql import SparkSession

SPREAD = """
WITH events AS (
    SELECT rank, duration_ns,
           IF(name RLIKE 'nccl|rccl|msccl', 'communication', 'device time') AS name
    FROM {device_ops}
    UNION ALL
    SELECT rank, duration_ns, 'range ' || coalesce(range_path, '') FROM {ranges} WHERE kind != 'mark'
), totals AS (
    SELECT name, rank, sum(duration_ns) AS total_ns
    FROM events WHERE rank IS NOT NULL GROUP BY name, rank HAVING total_ns > 0
)
SELECT name,
       min(total_ns) AS min_ns,
       sort_array(collect_list(total_ns))[(count(*) - 1) DIV 2] AS median_ns,
       max(total_ns) AS max_ns,
       max(struct(total_ns, rank)).rank AS slowest_rank
FROM totals GROUP BY name HAVING count(*) > 1
ORDER BY name != 'device time', name != 'communication', max_ns DESC, name
"""


def main(export: str) -> None:
    spark = SparkSession.builder.appName("acceltrace ranks").getOrCreate()
    tables = {name: spark.read.parquet(f"{export}/{name}") for name in ["device_ops", "ranges"]}
    spread = [row.asDict() for row in spark.sql(SPREAD, **tables).collect()]
    # A collective lasts longest on the ranks that wait, so it names no straggler.
    notable = [
        row
        for row in spread
        if row["name"] != "communication" and 10 * row["max_ns"] > 11 * row["median_ns"]
    ]
    straggler = max(reversed(notable), key=lambda it: it["max_ns"] - it["median_ns"], default=None)
    print(json.dumps({"spread": spread, "straggler": straggler}))


if __name__ == "__main__":
    main(*sys.argv[1:])
