# shellcheck shell=bash
# Manages two kinds of state for driver.bash: environment variables that are set for one cell only,
# and the state that an exiting bash saves for the bash that replaces it. The argument is the path
# of the file for the saved state.

_cellrun_state_path=$1
_cellrun_undo=() # commands that restore the variables that were set for the current cell

# Usage: _cellrun_set_variables [KIND NAME VALUE]...
#
# Sets variables for a cell, and reports each name that bash cannot set on the cell's stderr. KIND is:
#
#     global   a shell variable that stays
#     export   an environment variable for this cell
#     path     the same, and VALUE is also put first on PATH for this cell
_cellrun_set_variables() {
    local _cellrun_field _cellrun_kind _cellrun_name _cellrun_index=0
    for _cellrun_field; do
        case $((_cellrun_index++ % 3)) in
        0) _cellrun_kind=$_cellrun_field ;;
        1) _cellrun_name=$_cellrun_field ;;
        *)
            if [[ $_cellrun_name == @([0-9]*|*[!a-zA-Z0-9_]*|_cellrun_*) ]] ||
                ! "_cellrun_set_$_cellrun_kind" "$_cellrun_name" "$_cellrun_field"; then
                builtin printf 'cellrun: bash cannot set a variable named %s\n' "$_cellrun_name" >&245
            fi
            ;;
        esac
    done
}

# Unsets the variable first, because an integer variable would evaluate the text as an expression.
_cellrun_set_global() {
    local _cellrun_was_exported=
    ! builtin compgen -e -X "!$1" >/dev/null || _cellrun_was_exported=1
    builtin unset -n "$1" && builtin unset -v "$1" && builtin printf -v "$1" %s "$2" || return
    [[ ! $_cellrun_was_exported ]] || builtin export "${1?}"
}

# Only the directory is taken out of PATH afterwards, so that the cell's own changes to PATH stay.
_cellrun_set_path() {
    _cellrun_tool_directory=$2
    # shellcheck disable=SC2016
    _cellrun_undo=('[[ ! -v PATH ]] || builtin export "PATH=${PATH/"$_cellrun_tool_directory:"}" || :' "${_cellrun_undo[@]}")
    builtin export "PATH=$2:${PATH-}" && _cellrun_set_export "$@"
}

# Exports the variable $1 with the value $2, and records how to undo that. Fails if $1 is read-only.
_cellrun_set_export() {
    local _cellrun_old=:
    # A command substitution makes bash rebuild its environment, so plain strings avoid one.
    if [[ -v $1 && ! -R $1 && ${!1@a} == ?(x) ]]; then
        _cellrun_old="declare -${!1@a}g $1=${!1@Q}"
    elif builtin declare -p "$1"; then
        _cellrun_old=$(builtin declare -p "$1")
    fi
    builtin unset -v "$1" || return
    _cellrun_undo+=("builtin unset -v $1 && ${_cellrun_old/#declare/declare -g} || :")
    builtin export "$1=$2"
}

# Makes the current cell's variables permanent. engine.c runs this function as a cell's code.
_cellrun_keep_variables() {
    _cellrun_undo=()
}

# Undoes _cellrun_set_variables.
_cellrun_restore_variables() {
    local _cellrun_command
    for _cellrun_command in "${_cellrun_undo[@]}"; do
        builtin eval "$_cellrun_command"
    done
    _cellrun_undo=()
}

# Writes a script that recreates the directory, umask, variables, functions and aliases. Shell
# options other than extglob are not saved, because one such as `set -u` may be what ended this
# shell.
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

# Succeeds if the variable $1 belongs to bash or to the kernel, and so must not be saved or unset.
_cellrun_is_own() {
    [[ $1 == @(_|_cellrun_*|BASH|BASHOPTS|BASHPID|COMP_WORDBREAKS|DIRSTACK|EPOCH*|EUID|FUNCNAME) ||
        $1 == @(GROUPS|HISTCMD|IFS|LINENO|PIPESTATUS|PPID|PWD|?(S)RANDOM|SHELLOPTS|UID) ||
        $1 == BASH_!(ENV) ]]
}

# Unsets the variables that a new bash inherited, so that those which a cell had unset stay unset.
# The saved state sets the others again.
_cellrun_clear_environment() {
    local _cellrun_name
    for _cellrun_name in $(builtin compgen -e); do
        _cellrun_is_own "$_cellrun_name" || builtin unset -v "$_cellrun_name"
    done
}
