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
cargo build --quiet --release --locked --features xml --manifest-path examples/service/Cargo.toml

scratch=$(mktemp -d)
tenants=(acme 'say "hi"' $'two\nlines' 'back\slash' 'back\\slash' 'a/b' '租户' '} 1 # x')
"${CARGO_TARGET_DIR:-benches/target}/release/service" 0 "${tenants[@]}" >"$scratch/out" &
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

call POST /json --fail --header 'Tenant: acme' --json '[]' --output /dev/null
call GET /metrics --fail --output "$scratch/metrics"
promtool check metrics <"$scratch/metrics" || fail "promtool rejects the metrics"
series=$(grep -c '^natptr_used_bytes{' "$scratch/metrics")
((series == ${#tenants[@]} + 1)) || fail "$series series for ${#tenants[@]} tenants and the root"
echo "promtool accepts the metrics, with $series budgets"

# Each leak is made of small pieces, and has to outweigh one large honest request of another tenant.
call POST '/hold?bytes=12582912&millis=600000' --header 'Tenant: a/b' 2>/dev/null &
for _ in {1..100}; do
    call GET /report --fail --output "$scratch/report"
    grep -q '12,5[89].* in process/a%2Fb' "$scratch/report" && break
    sleep 0.1
done

# The kind of leak, the end of its row in the report, and the function that pprof must put first.
check_leak() {
    call POST "/leak/$1?bytes=$((28 << 20))" --fail --header 'Tenant: acme'
    call GET /report --fail --output "$scratch/report"
    grep -A1 'call site$' "$scratch/report" | grep "$2 in process/acme" ||
        fail "the report does not put the tenant's $1 leak first"
    call GET /heap --fail --output "$scratch/heap.pb.gz"
    go tool pprof -top -nodecount=4 -unit=MB "$scratch/heap.pb.gz" | tee "$scratch/top"
    first=$(awk 'below_titles { print; exit } /flat%/ { below_titles = 1 }' "$scratch/top")
    [[ $first == *"$3"* ]] || fail "pprof does not put the $1 leak first"
    grep -q '^ *12MB' "$scratch/top" || fail "the honest request is not in the profile"
    call DELETE /leak --fail
}
check_leak rust '(Rust heap)' leak_in_a_collection
check_leak c '(C heap)' sqlite3MemMalloc
check_leak pointer 'leaks.rs:.*' leak_pointers
echo "the report and pprof put each planted leak first"
