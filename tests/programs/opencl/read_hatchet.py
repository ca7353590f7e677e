"""Prints, as JSON, the totals that Hatchet itself works out for each name in an export."""

import json
import sys

import hatchet

with open(sys.argv[1]) as file:
    root, _devices = json.load(file)
graph = hatchet.GraphFrame.from_literal([root])
graph.update_inclusive_columns()
columns = [column for column in graph.dataframe.columns if column.endswith("(inc)")]
print(graph.dataframe.groupby("name")[columns].sum().to_json(orient="index"))
