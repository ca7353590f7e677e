"""Times HolisticTraceAnalysis's breakdown of one PyTorch profiler file: breakdown.py FILE REPORT"""

import json
import sys
import time
from pathlib import Path

from hta.trace_analysis import TraceAnalysis


def main(file: Path, report: Path) -> None:
    start = time.monotonic_ns()
    analysis = TraceAnalysis(trace_files={0: file.name}, trace_dir=str(file.parent))
    breakdown = analysis.get_temporal_breakdown(visualize=False)
    elapsed_ns = time.monotonic_ns() - start
    idle_ns = float(breakdown["idle_time(us)"].iloc[0]) * 1000
    report.write_text(json.dumps({"elapsed_ns": elapsed_ns, "idle_ns": idle_ns}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
