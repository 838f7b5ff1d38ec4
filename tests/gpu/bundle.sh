#!/usr/bin/env bash
# Writes a folder whose run.sh runs the tour, the GPU tests, the GPU examples and the GPU benchmarks
# on a host without Rust. That host's glibc must be no older than this one's.
set -euo pipefail
if [ $# -lt 1 ] || [ $# -gt 2 ] || [ "${2:---no-bench}" != --no-bench ]; then
  echo "usage: tests/gpu/bundle.sh DIR [--no-bench]" >&2
  exit 2
fi
mkdir -p "$1"
bundle=$(realpath "$1")
cd "$(dirname "$0")/../.."

# Builds, and prints the path of each program.
built() {
  cargo build --release --locked --message-format json-render-diagnostics "$@" |
    sed -n 's/.*"executable":"\([^"]*\)".*/\1/p'
}

libraries=$(basename -s .toml structs/presets/*.toml | paste -sd,)
programs=$(built --features "$libraries,nppif,nppig" --test gpu --test gpu_libraries \
  --example tour --example saxpy --example npp_pipeline --example gpu_monitor \
  --example lenet --example jpeg_encoder --example pytorch_allocator)
programs+=$'\n'${CARGO_TARGET_DIR:-target}/release/examples/libpytorch_allocator.so
if [ $# = 1 ]; then
  programs+=$'\n'$(cd benches && built --features gpu,gpu-libraries --bin call_bench --bin gpu_bench --bin trace_bench --bin host_bench)
  cp -r benches/gpu/* "$bundle"
fi
while read -r program; do
  name=$(basename "$program")
  name=${name/#gpu_libraries-*/library_tests}
  strip -o "$bundle/${name/#gpu-*/gpu_tests}" "$program"
done <<<"$programs"
cp tests/gpu/run.sh examples/pytorch/{shim.cpp,train.py} "$bundle"
git describe --always --dirty >"$bundle/commit" 2>/dev/null || echo unknown >"$bundle/commit"
du -sh "$bundle"
