# shellcheck shell=bash
# A cell's own variables, and the state that outlives the shell.

_cellrun_state_path=$1
_cellrun_undo=

# Takes NAME VALUE pairs.
_cellrun_set_variables() {
    while (($# > 0)); do
        if [[ $1 == @([0-9]*|*[!a-zA-Z0-9_]*) ]] || ! _cellrun_set_variable "$1" "$2"; then
            builtin printf 'cellrun: bash cannot set a variable named %s\n' "$1" >&245
        fi
        shift 2
    done
}

_cellrun_set_variable() {
    local _cellrun_old=:
    if builtin declare -p "$1"; then
        _cellrun_old=$(builtin declare -p "$1")
    fi
    builtin unset -v "$1" || return
    _cellrun_undo+="builtin unset -v $1 && ${_cellrun_old/#declare/declare -g} || :"$'\n'
    builtin export "$1=$2"
}

_cellrun_keep_variables() {
    _cellrun_undo=
}

_cellrun_restore_variables() {
    [[ ! $_cellrun_undo ]] || builtin eval "$_cellrun_undo"
    _cellrun_undo=
}

# Options stay behind: `set -u` may be what ended this shell.
_cellrun_save_state() {
    local _cellrun_name IFS=$'\n' -
    set +euf
    _cellrun_restore_variables
    {
        builtin printf 'builtin cd -- %q\n' "$PWD"
        builtin umask -p
        for _cellrun_name in $(builtin compgen -v); do
            _cellrun_is_own "$_cellrun_name" || builtin declare -p "$_cellrun_name"
        done
        for _cellrun_name in $(builtin compgen -A function); do
            [[ $_cellrun_name == @(trap|_cellrun_*) ]] || builtin declare -pf -- "$_cellrun_name"
        done
        builtin alias -p
        builtin shopt -p extglob
    } >|"$_cellrun_state_path"
}

_cellrun_is_own() {
    [[ $1 == @(_|_cellrun_*|BASH|BASHOPTS|BASHPID|COMP_WORDBREAKS|DIRSTACK|EPOCH*|EUID|FUNCNAME) ||
        $1 == @(GROUPS|HISTCMD|IFS|LINENO|PIPESTATUS|PPID|PWD|?(S)RANDOM|SHELLOPTS|UID) ||
        $1 == BASH_!(ENV) ]]
}

# The saved state has all that is still exported.
_cellrun_clear_environment() {
    local _cellrun_name
    for _cellrun_name in $(builtin compgen -e); do
        _cellrun_is_own "$_cellrun_name" || builtin unset -v "$_cellrun_name"
    done
}
