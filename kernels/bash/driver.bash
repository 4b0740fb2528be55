# shellcheck shell=bash source-path=SCRIPTDIR
# The bash side of the Bash kernel. The script `cell` sources this file. It receives requests from
# the C side (shell.c), prepares each cell, and reports how the cell ended.
#
# The arguments are the working directory for cells, and the paths of three files: the current
# request, the saved state (see state.bash), and the cells' stdin.
#
# Descriptor 0 is a socket to the C side, on which each message ends with NUL. The first message is
# bash's version. After that, a byte from the C side means that the request file holds one of these
# requests, as NUL-terminated fields:
#
#     run CODE [KIND NAME VALUE]...    (see _cellrun_set_variables in state.bash)
#     complete CURSOR CODE
#     inspect CURSOR CODE
#
# Each request gets two messages: an empty one as soon as it can be interrupted, and then the
# response. The response to `run` is the exit status; for the others, see introspection.bash.
#
# Cells get descriptors 243, 244 and 245 as their stdin, stdout and stderr. The shell's own output
# goes to /dev/null, so that `set -x` and the user's traps show nothing of this code.

source ./traps.bash
source ./state.bash "$3"
source ./introspection.bash

_cellrun_order_path=$2
_cellrun_input_path=$4
_cellrun_answer=${BASH_VERSION%%(*} # the next message to send; empty while a cell runs
_cellrun_last_status=0              # the exit status of the previous cell
_cellrun_running=                   # not empty while a cell runs
_cellrun_code=                      # the code that the script `cell` evaluates next

# Cleans up after the cell that has just ended, if any, and sends its exit status. Then answers
# introspection requests until a `run` request arrives, and returns with that cell ready to run.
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
        # An assignment before a command makes bash rebuild its environment, in quadratic time.
        if [[ ${TMOUT-} ]]; then
            TMOUT='' builtin read -r -d '' _cellrun_answer || builtin exit
        else
            builtin read -r -d '' _cellrun_answer || builtin exit
        fi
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
    # Under `set -a`, the assignments above would export the kernel's variables to the cell's
    # commands.
    [[ $- != *a* ]] || builtin export -n "${!_cellrun_@}"
    builtin printf '\0' >&0
}

# Make the kernel's functions read-only, so that they survive a cell that unsets all functions.
# shellcheck disable=SC2046
readonly -f $(compgen -A function _cellrun_)

exec 244>&1 245>&2 &>/dev/null
builtin cd -- "$1" || builtin cd / || :
unset OLDPWD
shopt -s expand_aliases
set -E
if [[ -s $_cellrun_state_path ]]; then
    _cellrun_clear_environment
    shopt -s extglob # a saved function may need extglob in order to be parsed
    # shellcheck source=/dev/null
    source "$_cellrun_state_path"
fi
_cellrun_arm EXIT INT ERR
