# shellcheck shell=bash
# Answers Jupyter's completion and inspection requests for the Bash kernel. driver.bash calls these
# functions in a subshell, so they cannot change the shell's state.

# Usage: _cellrun_inquire complete|inspect CURSOR CODE
#
# Prints the response for the word at offset CURSOR in CODE. For `complete`, the first line has the
# offsets of the word's start and of the cursor, and each further line is one match. For `inspect`,
# the output describes the command or variable, and is empty if there is none.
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
    if [[ $word == \$* ]]; then
        builtin declare -p -- "${word//[\$\{\}]/}"
    elif ! builtin type -- "$word"; then
        builtin declare -p -- "$word"
    fi
}

# Usage: _cellrun_matches TEXT_BEFORE_WORD WORD
#
# Prints the completions of WORD: variables if it starts with $, commands if it stands where a
# command can start, and otherwise files.
_cellrun_matches() {
    if [[ $2 == \$* ]]; then
        builtin compgen -v -P '$' -X '_cellrun_*' -- "${2#$}"
    elif [[ $2 != */* && $1 == ?(*[$'\n;|&(`'])*([[:blank:]]) ]]; then
        builtin compgen -c -X '_cellrun_*' -- "$2"
    else
        builtin compgen -f -- "$2"
    fi
}
