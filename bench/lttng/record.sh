#!/usr/bin/env bash
# Records a program with an LTTng baseline:  record.sh LIBRARY OUT PROGRAM ARGS...
#
# Leaves OUT/trace; OUT/discarded, the count of lost events; and OUT/borrowed-daemon if the
# session daemon was not our child, in which case its CPU and memory cannot be measured.
set -euo pipefail
library=$1 out=$2
shift 2

# Short, because it holds sockets.
LTTNG_HOME=$(mktemp -d)
export LTTNG_HOME
session=acceltrace-baseline-$$
daemon=

control() { lttng --no-sessiond "$@"; }

clean_up() {
    control destroy "$session" >/dev/null || true
    if [[ $daemon ]]; then
        kill "$daemon" || true
        wait "$daemon" || true
    fi
    rm -rf "$LTTNG_HOME"
}
trap clean_up EXIT

# For root and the `tracing` group, LTTng ignores LTTNG_HOME and uses the system's daemon.
if control list &>/dev/null; then
    touch "$out/borrowed-daemon"
else
    lttng-sessiond --no-kernel &
    daemon=$!
    until control list &>/dev/null; do
        kill -0 "$daemon"
        sleep 0.005
    done
fi

control create "$session" --output "$out/trace"
# A full buffer makes the program wait, as in acceltrace: discarding would look faster.
control enable-channel --userspace --session "$session" \
    --subbuf-size 1M --num-subbuf 4 --blocking-timeout inf calls
# Without the thread, no reader could pair an entry with its exit.
control add-context --userspace --session "$session" --channel calls --type vtid
control enable-event --userspace --session "$session" --channel calls 'baseline:*'
control start "$session"

LTTNG_UST_ALLOW_BLOCKING=1 LD_PRELOAD=$library "$@"

control stop "$session"
control --mi xml list "$session" | grep -oP '<discarded_events>\K[0-9]+' >"$out/discarded"
