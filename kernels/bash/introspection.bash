# shellcheck shell=bash
# Completion and inspection. They run in a subshell, and change nothing.

# _cellrun_inquire complete|inspect CURSOR CODE
_cellrun_inquire() {
    set +eu
    local breaks=$' \t\n;|&<>()"\'=`'
    local head=${3:0:$2} rest=${3:$2}
    local word=${head##*["$breaks"]}
    if [[ $1 == complete ]]; then
        builtin printf '%s %s\n' $((${#head} - ${#word})) "${#head}"
        _cellrun_matches "${head%"$word"}" "$word" | command -p sort -u
        return
    fi
    word+=${rest%%["$breaks"]*}
    [[ $word == \$* ]] || builtin type -- "$word" || builtin declare -p -- "$word"
    [[ $word != \$* ]] || builtin declare -p -- "${word//[\$\{\}]/}"
}

# _cellrun_matches WHAT_PRECEDES WORD
_cellrun_matches() {
    if [[ $2 == \$* ]]; then
        builtin compgen -v -P '$' -X '_cellrun_*' -- "${2#$}"
    elif [[ $2 != */* && $1 == ?(*[$'\n;|&(`'])*([[:blank:]]) ]]; then
        builtin compgen -c -X '_cellrun_*' -- "$2"
    else
        builtin compgen -f -- "$2"
    fi
}
