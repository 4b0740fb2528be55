# shellcheck shell=bash source-path=SCRIPTDIR
# The shell's side of the Bash kernel: takes orders, and frames each cell.
#
# Arguments: the directory, and the paths of the order, the saved state and the cells' stdin.
# Descriptor 0 is a socket. A byte on it says that the order's file holds NUL-ended fields:
#
#     run CODE [NAME VALUE]...    complete CURSOR CODE    inspect CURSOR CODE
#
# Each gets two NUL-ended messages: an empty one when it can be interrupted, and then its answer.
# The shell's own output goes to /dev/null, which hides all of this from `set -x` and from traps.

source ./traps.bash
source ./state.bash "$3"
source ./introspection.bash

_cellrun_order_path=$2
_cellrun_input_path=$4
_cellrun_answer=${BASH_VERSION%%(*}
_cellrun_last_status=0
_cellrun_running=
_cellrun_code=

# Reports on the cell that has ended, and returns when there is another.
_cellrun_next() {
    local _cellrun_ended_with=$? _cellrun_fields
    if [[ ! $_cellrun_answer ]]; then
        _cellrun_running=
        _cellrun_last_status=${_cellrun_stopped_with:-$_cellrun_ended_with}
        _cellrun_answer=$_cellrun_last_status
        _cellrun_stop_unwinding
        _cellrun_restore_variables
    fi
    while :; do
        builtin printf '%s\0' "$_cellrun_answer" >&0
        TMOUT='' builtin read -r -d '' _cellrun_answer || builtin exit
        builtin mapfile -d '' _cellrun_fields <"$_cellrun_order_path"
        [[ ${_cellrun_fields[0]} != run ]] || break
        builtin printf '\0' >&0
        _cellrun_answer=$(_cellrun_inquire "${_cellrun_fields[@]}" </dev/null) || :
    done

    _cellrun_code=${_cellrun_fields[1]}
    _cellrun_set_variables "${_cellrun_fields[@]:2}"
    exec 243<"$_cellrun_input_path"
    _cellrun_trap_status=$_cellrun_last_status
    _cellrun_signals=0 _cellrun_nesting=0
    _cellrun_running=yes
    [[ $- != *a* ]] || builtin export -n "${!_cellrun_@}"
    builtin printf '\0' >&0
}

# Or a cell that unsets all functions would leave nobody to answer.
# shellcheck disable=SC2046
readonly -f $(compgen -A function _cellrun_)

exec 244>&1 245>&2 &>/dev/null
builtin cd -- "$1" || builtin cd / || :
unset OLDPWD
shopt -s expand_aliases
set -E
if [[ -s $_cellrun_state_path ]]; then
    _cellrun_clear_environment
    shopt -s extglob # a saved function may need it
    # shellcheck source=/dev/null
    source "$_cellrun_state_path"
fi
_cellrun_arm EXIT INT ERR
