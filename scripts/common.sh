# shellcheck shell=bash
# What scripts/run, scripts/test and .ci/run share.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# configure FOLDER [CMAKE-OPTION...]: a folder that exists keeps its generator and options.
configure() {
    local generator="Unix Makefiles"
    command -v ninja >/dev/null && generator=Ninja
    CMAKE_GENERATOR=${CMAKE_GENERATOR:-$generator} cmake -S "$root" -B "$root/$1" "${@:2}"
}

# build FOLDER [--target NAME...]
build() {
    cmake --build "$root/$1" --parallel "$(nproc)" "${@:2}"
}

# run_tests FOLDER [CTEST-OPTION...] runs tests, then lists those skipped, each with its reason.
run_tests() {
    local status=0 log=$root/$1/Testing/Temporary/LastTest.log
    rm -f "$log"
    ctest --test-dir "$root/$1" --parallel "$(nproc)" --output-on-failure --no-tests=error \
        "${@:2}" || status=$?
    [[ ! -f $log ]] || awk '
        /^[0-9]+\/[0-9]+ Test: / { program = $3; test = "" }
        /^\[ RUN +\] / { test = "/" $4 }
        /^skipped: / { print "SKIPPED " program test ": " substr($0, 10) }' "$log"
    return $status
}
