#!/usr/bin/env bash
# Builds, tests and benchmarks on a machine with a GPU.
#
#   scripts/gpu.sh                    all of the steps below
#   scripts/gpu.sh build              puts the programs and a wheel in bundle/; only this needs Rust, and it needs no GPU
#   scripts/gpu.sh test memcheck      any steps, in order
#   SUITES=gpu_arrays scripts/gpu.sh bench
#   BENCH_OPTIONS='--tiles FOLDER --baseline FOLDER' scripts/gpu.sh bench      any options of benches/run.py
#
# `memcheck` and `racecheck` need compute-sanitizer. `python` and `bench` need pytest, tqdm, NumPy, CuPy, Numba and torch.
set -euo pipefail
cd "$(dirname "$0")/.."
bundle=$PWD/bundle
export GRIDFOLD_TEST_GPU=1 GRIDFOLD_TEST_PROGRAMS=$bundle

step_build() {
    mkdir -p "$bundle"
    cargo build --release --bins --example bench-worker --test suite --message-format json-render-diagnostics |
        sed -n 's/.*"executable":"\([^"]*\)".*/\1/p' |
        while read -r program; do
            strip -o "$bundle/$(basename "$program" | sed 's/-[0-9a-f]\{16\}$//')" "$program"
        done
    rm -f "$bundle"/gridfold-*.whl
    python3 -m pip wheel --quiet --no-deps --wheel-dir "$bundle" .
}

# Puts the wheel where Python finds it, until this script ends.
install_wheel() {
    [ -z "${site:-}" ] || return 0
    site=$(mktemp -d)
    trap 'rm -rf "$site"' EXIT
    python3 -m pip install --quiet --no-index --no-deps --target "$site" "$bundle"/gridfold-*.whl
    export PYTHONPATH=$site${PYTHONPATH:+:$PYTHONPATH}
}

# These are the Python tests that depend on the driver. The rest need Dask and Polars too.
step_python() {
    install_wheel
    python3 -m pytest --quiet --tb=short -p no:cacheprovider python/tests/test_{abilities,device_arrays,examples,gpu,segments,process}.py
}

step_test() {
    "$bundle/suite" --quiet
}

# Between them these tests launch each of our kernels. Those that start processes or fault on purpose are left out.
each_kernel=(abilities::every_kind_of_job_has arrays:: examples:: gpu_laz::each gpu_laz::what gpu_writing::the_plan kernels::every kernels::maps kernels::reach
    large_grids::order large_grids::more_occupied large_grids::a_sparse raw_kernels:: statistics:: finishing:: thinning::a_gpu
    cell_kernels::a_ kernel_vectors::a_long kernel_vectors::plain kernel_vectors::an_index periodic::offsets periodic::a_kernel_that_r
    tin::a_lake tin::ties tin::the_earliest shapes::devices zones::each clipping::a_clip_keeps ground_filter::only_last
    remote_rasters::a_ground_serves
    --skip device_arrays::an_array_that_is_on_another)

# It can crash when it follows threads into the C++ compilers that they start.
check() {
    compute-sanitizer --target-processes application-only --error-exitcode 1 "$@"
}

step_memcheck() {
    check --tool memcheck --leak-check no "$bundle/suite" --test-threads 4 \
        "${each_kernel[@]}" gpu_laz::damage las_files::chunks properties::threads
    check --tool memcheck --leak-check full "$bundle/gridfold" \
        grid synthetic:3000001 --cell 3 --stat count,max,std --device cuda --report /dev/null
}

# This tool stalls when several of these tests share a process, so each has its own. A few of them use no GPU.
step_racecheck() {
    export -f check
    "$bundle/suite" --list "${each_kernel[@]}" | sed -n 's/: test$//p' |
        xargs -P 8 -n 1 bash -c 'check --tool racecheck --require-cuda-init no "$0" --quiet --exact "$1"' "$bundle/suite"
}

step_bench() {
    install_wheel
    # shellcheck disable=SC2086
    python3 benches/run.py ${SUITES:-gpu} --programs "$bundle" ${BENCH_OPTIONS:-}
}

[ $# -gt 0 ] || set -- build test python memcheck racecheck bench
for step in "$@"; do
    echo "== $step"
    "step_$step"
    echo "== $step passed, $SECONDS s from the start"
done
