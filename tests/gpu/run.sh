#!/usr/bin/env bash
# Runs what bundle.sh put beside it. It needs a GPU with its driver, the CUDA toolkit's libraries,
# cuDNN, NCCL, compute-sanitizer and the Vulkan loader. The benchmarks, which `run.sh --no-bench` leaves out,
# also need nvcc, PyTorch and transformers.
set -uo pipefail
cd "$(dirname "$0")" || exit
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
results=()
failures=0
not_run=

step() {
  local name=$1
  shift
  printf '\n#### %s\n' "$name"
  if "$@"; then
    results+=("ok      $name")
  else
    results+=("FAILED  $name")
    failures=$((failures + 1))
  fi
}

monitor_agrees_with_smi() {
  local ours theirs
  ours=$(./gpu_monitor) && echo "$ours" || return
  theirs=$(nvidia-smi --query-gpu=index,name,memory.total --format=csv,noheader,nounits) || return
  echo "nvidia-smi: $theirs"
  [ "$(tail -n +2 <<<"$ours" | cut -d, -f1-3)" = "$theirs" ] && ! grep -q 'no GPM' <<<"$ours"
}

# Runs a command with a budget of 1 MiB.
is_refused() {
  local message
  ! message=$("$@" 1M 2>&1) && echo "$message" && grep -q 'of 1048576 allowed' <<<"$message"
}

# gpu_monitor makes no CUDA call, which the sanitizer otherwise takes for an error.
sanitized() {
  compute-sanitizer --leak-check full --error-exitcode 1 --require-cuda-init no "$@"
}

{ printf 'P6 1001 750 255\n' && head -c $((1001 * 750 * 3)) /dev/urandom; } >"$scratch/in.ppm"
pipeline=(./npp_pipeline "$scratch/in.ppm" "$scratch/out.png" 8M)

step "tour" ./tour --require-gpu
step "GPU tests" ./gpu_tests --ignored --test-threads 1 --nocapture
step "saxpy" ./saxpy
step "npp_pipeline" "${pipeline[@]}"
step "npp_pipeline over its budget" is_refused ./npp_pipeline "$scratch/in.ppm" "$scratch/out.png"
step "library tests" ./library_tests --ignored --test-threads 1 --nocapture --skip cufile
if [ -d /run/udev/data ]; then
  step "cuFile" ./library_tests --ignored cufile
else
  not_run="not run cuFile: it needs udev's record of the disk, and this host has no /run/udev/data"
fi
step "lenet" ./lenet
step "lenet over its budget" is_refused ./lenet
step "jpeg_encoder" ./jpeg_encoder "$scratch/in.ppm" "$scratch/out.jpg"
# The pixels of this image fit the budget, and nvJPEG's buffers do not.
{ printf 'P6 500 500 255\n' && head -c $((500 * 500 * 3)) /dev/urandom; } >"$scratch/small.ppm"
step "jpeg_encoder over its budget" is_refused ./jpeg_encoder "$scratch/small.ppm" "$scratch/out.jpg"
step "gpu_monitor against nvidia-smi" monitor_agrees_with_smi
# The tests provoke errors of the API on purpose, and those of dead contexts fault and leak.
step "GPU tests under compute-sanitizer" sanitized --report-api-errors no ./gpu_tests --ignored --test-threads 1 \
  --skip dead_contexts
step "saxpy under compute-sanitizer" sanitized ./saxpy
step "npp_pipeline under compute-sanitizer" sanitized "${pipeline[@]}"
step "lenet under compute-sanitizer" sanitized ./lenet
step "jpeg_encoder under compute-sanitizer" sanitized ./jpeg_encoder "$scratch/in.ppm" "$scratch/out.jpg"
step "gpu_monitor under compute-sanitizer" sanitized ./gpu_monitor
if [ "${1:-}" != --no-bench ] && [ -x gpu_bench ]; then
  step "GPT-2 on natptr's allocator" ./train.py ./libpytorch_allocator.so
  step "benchmarks" ./gpu_bench.sh
fi

printf '\n%s\n' "$(nvidia-smi --query-gpu=name,driver_version --format=csv,noheader), natptr $(cat commit)"
printf '%s\n' "${results[@]}" ${not_run:+"$not_run"}
echo "GPU bundle: $((${#results[@]} - failures)) of ${#results[@]} steps passed"
[ "$failures" = 0 ]
