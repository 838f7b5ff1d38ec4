#!/usr/bin/env bash
# Part of the GPU bundle. Prints the GPU rows, with PyTorch's if it is installed, then the host rows.
set -euo pipefail
cd "$(dirname "$0")"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

touch "$scratch/peers.csv"
if torch=$(python3 -c 'import importlib.util as u; print(u.find_spec("torch").submodule_search_locations[0])' 2>/dev/null); then
  nvcc -O2 -std=c++17 -cudart shared -I"$torch/include" torch_allocator.cpp -o "$scratch/torch_allocator" \
    -L"$torch/lib" -lc10 -lc10_cuda -Xlinker -rpath="$torch/lib"
  "$scratch/torch_allocator" >"$scratch/peers.csv"
fi
./gpu_bench "$scratch/peers.csv"
printf '\n%s, %s threads per core\n\n' "$(lscpu | sed -n 's/^Model name: *//p')" "$(lscpu | sed -n 's/^Thread(s) per core: *//p')"
./host_bench
