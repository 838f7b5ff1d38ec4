#!/usr/bin/env bash
# Checks the example service's metrics with promtool, and its heap profile with pprof.
# Needs cargo, curl, go and promtool.
set -euo pipefail
cd "$(dirname "$0")/../.."

fail() {
    echo "FAILED: $1" >&2
    exit 1
}

for tool in cargo curl go promtool; do
    command -v "$tool" >/dev/null || fail "$tool is not on the PATH"
done
cargo build --release --example service --no-default-features --features json,metrics,pprof,tracing

scratch=$(mktemp -d)
tenants=(acme 'say "hi"' $'two\nlines' 'back\slash' 'back\\slash' 'a/b' '租户' '} 1 # x')
"${CARGO_TARGET_DIR:-target}/release/examples/service" 0 "${tenants[@]}" >"$scratch/out" &
service=$!
trap 'kill "$service"; rm -r "$scratch"' EXIT
for _ in {1..100}; do
    [[ -s $scratch/out ]] && break
    sleep 0.1
done
read -r url <"$scratch/out" || fail "the service did not start"

call() {
    curl --silent --show-error --noproxy '*' --request "$1" "$url$2" "${@:3}"
}

status=$(call POST '/work/acme?scratch=17M' --output "$scratch/reason" --write-out '%{http_code}')
[[ $status == 503 ]] || fail "a request over its limit got $status"
grep 'refused 17825792 bytes' "$scratch/reason" || fail "the 503 gives no reason"

# The leak is made of many small pieces, and has to outweigh one large honest request.
call POST '/leak/acme?bytes=64K&piece=[1-256]' --fail
call POST '/work/acme?scratch=12M&hold_ms=60000' 2>/dev/null &
for _ in {1..100}; do
    call GET /report --fail --output "$scratch/report"
    grep -q '12,582,912' "$scratch/report" && break
    sleep 0.1
done
cat "$scratch/report"

call GET /metrics --fail --output "$scratch/metrics"
promtool check metrics <"$scratch/metrics" || fail "promtool rejects the metrics"
series=$(grep -c '^natptr_used_bytes{' "$scratch/metrics")
((series == ${#tenants[@]} + 1)) || fail "$series series for ${#tenants[@]} tenants and the root"
echo "promtool accepts the metrics, with $series budgets"

call GET /heap --fail --output "$scratch/heap.pb.gz"
go tool pprof -top -nodecount=4 "$scratch/heap.pb.gz" | tee "$scratch/top"
first=$(awk 'below_titles { print; exit } /flat%/ { below_titles = 1 }' "$scratch/top")
[[ $first == *16MB*plant_leak* ]] || fail "the planted leak is not first"
go tool pprof -top -lines "$scratch/heap.pb.gz" >"$scratch/lines"
grep -q '^ *12MB.*service/tenants.rs:' "$scratch/lines" || fail "the honest request is not in the profile"
echo "pprof puts the planted leak first"
