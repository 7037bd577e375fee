#!/usr/bin/env bash
# Runs all that needs a GPU on the device named by the argument. One failed part stops no other.
set -uo pipefail
cd "$(dirname "$0")/.."
device=$1
python=${PYTHON:-python3}
out=$PWD/build/gpu-check
site=$PWD/build/gpu-check-site

rm -rf "$out" "$site" build/lib
mkdir -p "$out"
export PYTHONPATH=$site${PYTHONPATH:+:$PYTHONPATH} PATH=$site/bin:$PATH PYTHONUNBUFFERED=1
install=("$python" -m pip install --quiet --no-index --no-deps --no-build-isolation --target "$site")
if [ -d wheels ]; then
  "${install[@]}" wheels/*.whl || exit
fi
"${install[@]}" . || exit
"$python" -m parity doctor || exit

failed=()
part() {
  local name=$1 started=$SECONDS
  shift
  "$python" -m "$@" 2>&1 | tee "$out/$name.log" || failed+=("$name")
  echo "gpu-check: $name took $((SECONDS - started)) s"
}

on_device=(-q --parity-device "$device")
examples=(examples --ignore examples/distilgpt2) # which downloads its model
tests=(tests/test_devices.py tests/test_accelerator.py)
if [ "${device%%:*}" = cuda ]; then
  tests+=(tests/test_kernels.py)
else
  examples+=(--ignore examples/cuda_kernel)
fi

part suite parity run "${on_device[@]}" --parity-json="$out/suite.json"
part examples pytest "${examples[@]}" "${on_device[@]}" --parity-json="$out/examples.json"
PARITY_TEST_DEVICE=$device part tests pytest -q "${tests[@]}"
part explore parity explore --device "$device" --seed 1 --seconds 30 --json "$out/explore.json"
part report parity report "$out/suite.json" "$out/examples.json" --html "$out/report.html"

echo "gpu-check: the logs and results are in build/gpu-check. To add the column to the tracker:"
echo "  torch-parity tracker --merge build/gpu-check/suite.json"
if [ "${#failed[@]}" != 0 ]; then
  echo "gpu-check: failed: ${failed[*]}"
  exit 1
fi
