# shellcheck shell=bash
# Completion for patch-audit. Commands, options, kinds of finding and plugins are asked of the program.

_patch_audit_offer() {
    mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen "$@")
}

_patch_audit_files() {
    compopt -o filenames 2>/dev/null
    _patch_audit_offer -f -- "$1"
}

_patch_audit_plugins() {
    if [[ $1 == */* ]]; then
        _patch_audit_files "$1"
        return
    fi
    _patch_audit_offer -W "$("${COMP_WORDS[0]}" plugin --format json 2>/dev/null |
        sed -n 's/^ \{6\}"name": "\([[:alnum:]_.-]*\)".*/\1/p')" -- "$1"
}

_patch_audit_help() {
    "${COMP_WORDS[0]}" "${COMP_WORDS[1]}" --help 2>/dev/null
}

_patch_audit_commands() {
    _patch_audit_offer -W "$("${COMP_WORDS[0]}" --help 2>/dev/null |
        sed -n '/^Commands:/,/^$/s/^  \([a-z]*\) .*/\1/p') help" -- "$1"
}

_patch_audit_kinds() {
    local last=${1##*,}
    _patch_audit_offer -P "${1%"$last"}" \
        -W "any none $(_patch_audit_help | sed -n 's/^ \{22\}\([a-z-]*\).*/\1/p')" -- "$last"
}

_patch_audit_operand() {
    local word=$1 pids=(/proc/[0-9]*)
    case ${COMP_WORDS[1]} in
    file | report) _patch_audit_files "$word" ;;
    help) _patch_audit_commands "$word" ;;
    pid | attach | detach) _patch_audit_offer -W "${pids[*]#/proc/}" -- "$word" ;;
    plugin) _patch_audit_plugins "$word" ;;
    run) _patch_audit_offer -c -- "$word" ;;
    esac
}

_patch_audit() {
    local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]}
    COMPREPLY=()
    # Bash splits --option=value at the sign.
    [[ $before == = ]] && before=${COMP_WORDS[COMP_CWORD - 2]}
    [[ $word == = ]] && word=
    if ((COMP_CWORD == 1)); then
        [[ $word == -* ]] && _patch_audit_offer -W "--help --version" -- "$word"
        _patch_audit_commands "$word"
    elif [[ ${COMP_WORDS[1]} == run && " ${COMP_WORDS[*]:0:COMP_CWORD-1} " == *" -- "* ]]; then
        _patch_audit_files "$word"
    else
        case $before,$word in
        --format,*) _patch_audit_offer -W "text json" -- "$word" ;;
        --color,*) _patch_audit_offer -W "auto always never" -- "$word" ;;
        --code,*) _patch_audit_offer -W "all libc none" -- "$word" ;;
        --fail-on,*) _patch_audit_kinds "$word" ;;
        --baseline,* | --preload,*) _patch_audit_files "$word" ;;
        --plugin,*) _patch_audit_plugins "$word" ;;
        --symbol,* | --for,* | --job,*) ;;
        "$before",-*)
            _patch_audit_offer -W "--help $(_patch_audit_help | grep -o '^  --[a-z-]*')" -- "$word"
            ;;
        *) _patch_audit_operand "$word" ;;
        esac
    fi
}

complete -F _patch_audit patch-audit
