# shellcheck shell=bash
# Bash completion for weft. Commands and options come from its own help, so they are never stale.

_weft() {
    local word=${COMP_WORDS[COMP_CWORD]} command=${COMP_WORDS[1]} choices first=2

    if ((COMP_CWORD == 1)); then
        choices="--help --version $("$1" --help | sed -n 's/^  \([a-z]\+\)  .*/\1/p')"
    elif [[ $command == run ]]; then
        while ((first < COMP_CWORD)) && [[ ${COMP_WORDS[first]} == -* ]]; do
            ((++first))
        done
        # Past its own options come a program and that program's arguments.
        ((first < COMP_CWORD)) && return
        [[ $word == -* ]] || choices=$(compgen -c -- "$word")
    fi

    if [[ -z ${choices-} && $word == -* ]]; then
        choices=$("$1" "$command" --help 2>/dev/null | grep '^ *-' | grep -oE -- '(^| )--[a-z][a-z_-]*')
    fi
    mapfile -t COMPREPLY < <(compgen -W "${choices-}" -- "$word" | sort -u)
}

complete -o default -F _weft weft
