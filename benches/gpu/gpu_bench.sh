#!/usr/bin/env bash
# Part of the GPU bundle. Replays the traces, or those given as arguments, beside PyTorch's allocator
# if that is installed. Without arguments it goes on to the other GPU rows and the host rows.
set -euo pipefail
here=$(dirname "$0")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

if torch=$(python3 -c 'import importlib.util as u; print(u.find_spec("torch").submodule_search_locations[0])' 2>/dev/null); then
  export TORCH_ALLOCATOR=$scratch/torch_allocator.so
  nvcc -O2 -std=c++17 -shared -Xcompiler -fPIC -cudart shared -I"$torch/include" "$here/torch_allocator.cpp" \
    -o "$TORCH_ALLOCATOR" -L"$torch/lib" -lc10 -lc10_cuda -Xlinker -rpath="$torch/lib"
fi
if (($#)); then
  "$here/trace_bench" "$@"
  exit
fi
"$here/trace_bench" "$here"/traces/*.txt
echo
"$here/gpu_bench"
echo
nvcc -O2 -shared -Xcompiler -fPIC "$here/library_calls.c" -o "$scratch/library_calls.so" -lcublas -lcudnn -lcufft -lcurand
"$here/call_bench" "$scratch/library_calls.so"
printf '\n%s, %s threads per core\n\n' "$(lscpu | sed -n 's/^Model name: *//p')" "$(lscpu | sed -n 's/^Thread(s) per core: *//p')"
"$here/host_bench"
