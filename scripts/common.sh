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

# list_skips FOLDER prints a line for each skip in the last run of ctest there, with its reason.
list_skips() {
    awk '
        function report(reason) {
            print "SKIPPED " program "/" test ": " reason
            explained = spoke[program] = 1
        }
        /^[0-9]+\/[0-9]+ Test: / { program = $3; test = ""; explained = 0 }
        /^\[ RUN +\] / { test = substr($0, 14); explained = 0 }
        /^skipped: / { report(substr($0, 10)) }
        /^\[ +SKIPPED \] / && test != "" && !explained { report("no reason given") }
        /^\[ +(OK|SKIPPED|FAILED) +\] / && test != "" { test = ""; explained = 0 }
        /^\t *[0-9]+ - .*\((Skipped|Disabled)\)/ && !spoke[$3] {
            program = $3; test = ""; report("no reason given")
        }' "$1/Testing/Temporary/LastTest.log" "$1/ctest.log"
}

# run_tests FOLDER [CTEST-OPTION...] runs tests, then lists those skipped.
run_tests() {
    local status=0
    env -C "$root/$1" ctest --parallel "$(nproc)" --output-on-failure --no-tests=error \
        --output-log ctest.log "${@:2}" || status=$?
    list_skips "$root/$1"
    return $status
}
