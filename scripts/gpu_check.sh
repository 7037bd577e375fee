#!/usr/bin/env bash
# Runs what needs a GPU: gpu_check.sh DEVICE FOLDER [STEP...]. One failed step stops no other.
set -uo pipefail
cd "$(dirname "$0")/.."
device=$1
out=$(realpath --canonicalize-missing "$2")
shift 2
python=${PYTHON:-python3}
site=$PWD/build/gpu-check-site
# With the installation, and the time that an interrupted step gets to end, this is ten minutes.
seconds=${STEP_SECONDS:-540}

known=(dicts derived examples devices explore report)
examples=(examples --ignore examples/distilgpt2) # which downloads its model
if [ "${device%%:*}" = cuda ]; then
  known=(kernels "${known[@]}")
elif [ "${device%%:*}" != stand_in ]; then
  examples+=(--ignore examples/cuda_kernel --ignore examples/kernel_bench)
fi
steps=("$@")
if [ $# = 0 ]; then
  steps=("${known[@]}")
fi
for step in "${steps[@]}"; do
  if [[ " ${known[*]} " != *" $step "* ]]; then
    echo "gpu-check: there is no step $step on $device. It has: ${known[*]}" >&2
    exit 2
  fi
done

rm -rf "$site" build/lib
mkdir -p "$out" || exit
export PYTHONPATH=$site${PYTHONPATH:+:$PYTHONPATH} PATH=$site/bin:$PATH PYTHONUNBUFFERED=1
export PARITY_TEST_DEVICE=$device
install=("$python" -m pip install --quiet --no-index --no-deps --no-build-isolation --target "$site")
if [ -d wheels ]; then
  "${install[@]}" wheels/*.whl || exit
fi
"${install[@]}" . || exit
"$python" -m parity doctor || exit

limited() {
  timeout --foreground --signal=INT --kill-after=20 "$seconds" "$python" -m "$@"
}

run() {
  local step=$1 file results=()
  local on_device=(-q --parity-device "$device" --parity-json="$out/$step.json")
  local tests=(pytest -q --junitxml="$out/$step.xml")
  rm -f "$out/$step".{json,xml,html}
  case $step in
    dicts) limited parity run -m dicts "${on_device[@]}" ;;
    derived) limited parity run -m "not dicts" "${on_device[@]}" ;;
    examples) limited pytest "${examples[@]}" "${on_device[@]}" ;;
    kernels) limited "${tests[@]}" tests/test_kernels.py ;;
    devices) limited "${tests[@]}" tests/test_{devices,like_cuda,accelerator}.py ;;
    explore) limited parity explore --device "$device" --seed 1 --seconds 30 --json "$out/explore.json" ;;
    report)
      for file in "$out"/{dicts,derived,examples}.json; do
        if [ -f "$file" ]; then
          results+=("$file")
        fi
      done
      limited parity report "${results[@]}" --html "$out/report.html"
      ;;
  esac
}

failed=()
for step in "${steps[@]}"; do
  started=$SECONDS
  run "$step" 2>&1 | tee "$out/$step.log"
  case $? in
    0) ;;
    124) failed+=("$step (stopped after $seconds s)") ;;
    *) failed+=("$step") ;;
  esac
  echo "gpu-check: $step took $((SECONDS - started)) s"
done

echo "gpu-check: the logs and results are in $out. To add the column to the tracker:"
echo "  torch-parity tracker --merge $out/dicts.json $out/derived.json"
if [ "${#failed[@]}" != 0 ]; then
  echo "gpu-check: failed: ${failed[*]}"
  exit 1
fi
