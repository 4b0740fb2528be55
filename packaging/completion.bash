# shellcheck shell=bash
# Bash completion for cellrun. It reads the subcommands and options from the output of --help.

_cellrun_complete() {
    local program=$1 word=$2 previous=$3 command=${COMP_WORDS[1]} choices
    if ((COMP_CWORD == 1)); then
        choices=$("$program" --help | sed -n 's/^  \([a-z-]*\) .*/\1/p')
    elif [[ $previous == @(-l|--language) ]]; then
        choices='python javascript typescript bash r java'
    elif [[ $word == -* ]]; then
        choices=$("$program" "$command" --help | sed -n 's/^  \(--[a-z-]*\).*/\1/p')
    elif [[ $previous == contexts ]]; then
        choices='list create fork save restore restart interrupt delete'
    elif [[ $previous == images ]]; then
        choices='list import pull remove prune'
    elif [[ $previous == @(sandboxes|templates|volumes) ]]; then
        choices='list remove'
    fi
    mapfile -t COMPREPLY < <(compgen -W "${choices-}" -- "$word")
}

complete -o default -F _cellrun_complete cellrun
