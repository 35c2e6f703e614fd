# shellcheck shell=bash
# How the scripts configure, build and test.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# configure FOLDER [CMAKE-OPTION...]: a folder that exists keeps its generator and options.
configure() {
    local generator="Unix Makefiles"
    command -v ninja >/dev/null && generator=Ninja
    mkdir -p "$root/$1"
    CMAKE_GENERATOR=${CMAKE_GENERATOR:-$generator} cmake -S "$root" -B "$root/$1" "${@:2}" |
        tee "$root/$1/configure.log"
}

# build FOLDER [--target NAME...]
build() {
    cmake --build "$root/$1" --parallel "$(nproc)" "${@:2}"
}

# list_skips FOLDER prints a line, with the reason, for each part that the build there leaves out
# and each skip in its last run of ctest.
list_skips() {
    sed -n 's|^-- reltap: leaving out |SKIPPED build/: |p' "$root/$1/configure.log"
    awk '
        function report(reason) {
            print "SKIPPED " program "/" test ": " reason
            explained = spoke[program] = 1
        }
        FNR != NR && !/^\t/ { next } # of the second log, only the summary
        /^[0-9]+\/[0-9]+ Test: / { program = $3; test = ""; explained = 0 }
        /^\[ RUN +\] / { test = substr($0, 14); explained = 0 }
        /^skipped: / { report(substr($0, 10)) }
        /^\[ +SKIPPED \] / && test != "" && !explained { report("no reason given") }
        /^\[ +(OK|SKIPPED|FAILED) +\] / && test != "" { test = ""; explained = 0 }
        /^\t *[0-9]+ - .*\((Skipped|Disabled)\)/ && !spoke[$3] {
            program = $3; test = ""; report("no reason given")
        }' "$root/$1/Testing/Temporary/LastTest.log" "$root/$1/ctest.log"
}

# run_tests FOLDER [CTEST-OPTION...] starts ctest through the command in `launcher`, if any.
launcher=()
run_tests() {
    "${launcher[@]}" env -C "$root/$1" ctest --parallel "$(nproc)" --output-on-failure \
        --no-tests=error --output-log ctest.log "${@:2}"
}
