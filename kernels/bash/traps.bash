# shellcheck shell=bash disable=SC2064
# Lets the Bash kernel end a cell without ending the shell, and lets cells use the traps that the
# kernel itself needs.
#
# After an interrupt (INT), or a failure under `set -e` (ERR), the kernel unwinds the cell: it sets
# a DEBUG trap that returns from every function and breaks out of every loop. On EXIT, the kernel
# saves the shell's state.
#
# A cell must not replace those traps, so this file defines `trap` as a function. For EXIT, INT,
# ERR, DEBUG and RETURN, called the shared signals here, the function stores the cell's action in a
# table, and installs a trap that runs the kernel's code around that action.

# For each shared signal: the cell's action, and the function depth at which the cell set it.
declare -A _cellrun_actions=() _cellrun_depths=()
_cellrun_trap_status=0 # the value of $? before the kernel's own commands ran
_cellrun_stopped_with= # the exit status for the cell that is being unwound; otherwise empty
_cellrun_options=      # the value of $- before the unwinding began
_cellrun_signals=0     # how many times SIGINT has arrived during this cell
_cellrun_nesting=0     # how many INT traps are running, one inside another

# Sets $? back to the value that it had before the kernel's own commands ran.
_cellrun_status() {
    return "$_cellrun_trap_status"
}

# The DEBUG trap that unwinds a cell. It runs before each command, and exits a subshell, returns
# from a function or sourced file, or breaks out of a loop, until the script `cell` is back at its
# top.
#
# With extdebug, a DEBUG trap that fails makes bash skip the command, hence `! break`. The head of a
# `for` is not skipped, because for a loop over words that would only move on to the next word.
# Loops are left one at a time: bash does not count a `for` whose head was skipped, so `break N`
# could jump too far and end the script.
# shellcheck disable=SC2016
_cellrun_unwinder='{
    ((BASHPID == $$)) || builtin exit "$_cellrun_stopped_with"
    ((${#BASH_SOURCE[@]} < 2)) || return "$_cellrun_stopped_with"
    case $BASH_COMMAND in
    ": _cellrun_top") builtin trap - DEBUG ;;
    "for "*) break ;;
    *) ! break ;;
    esac
} &>/dev/null'

# Starts unwinding the running cell, which then ends with exit status $1. Does nothing between cells
# or in a subshell.
_cellrun_unwind() {
    [[ ${_cellrun_running-} && $BASHPID == "$$" ]] || return 0
    [[ $_cellrun_stopped_with ]] || _cellrun_options=$-
    _cellrun_stopped_with=$1
    set +e
    shopt -s extdebug
    builtin trap "$_cellrun_unwinder" DEBUG
}

# Restores the shell options and the cell's DEBUG trap, if the last cell was unwound.
_cellrun_stop_unwinding() {
    [[ $_cellrun_stopped_with ]] || return 0
    shopt -u extdebug # this also turns -E and -T off
    set "-h${_cellrun_options//[!eET]/}"
    _cellrun_stopped_with=
    _cellrun_arm DEBUG
}

# Runs first in the trap for the shared signal $1. Succeeds if the cell's own action should run. The
# tests of /dev/fd/0 detect the time between cells, when stdin is the socket.
_cellrun_before() {
    _cellrun_trap_status=$?
    case $1 in
    EXIT) _cellrun_save_state || : ;;
    RETURN | DEBUG) [[ ${FUNCNAME[1]} != @(trap|_cellrun_*) && ! -S /dev/fd/0 ]] ;;
    # The kernel always sets -E, which makes functions and subshells inherit the ERR trap. Unless
    # the cell has set -e, hide that: run the action only where it would run without -E.
    ERR)
        [[ ! -S /dev/fd/0 ]] &&
            [[ $- == *e* || ($BASHPID == "$$" && ${#FUNCNAME[@]} -le ${_cellrun_depths[ERR]-0}) ]]
        ;;
    # Count the signal, and run the action only for the first one in a cell.
    INT) ((_cellrun_nesting++, _cellrun_signals++ == 0)) && [[ ! -S /dev/fd/0 ]] ;;
    esac
}

# Runs last in the trap for the signal $1, INT or ERR, and unwinds the cell if it has to end.
_cellrun_after() {
    if [[ $1 == INT ]]; then
        # The C side repeats SIGINT ten times a second. If the cell's own action is still running,
        # let it continue until the 20th signal, which gives it two seconds.
        ((--_cellrun_nesting > 0 && _cellrun_signals < 20)) || _cellrun_unwind 130
    elif [[ $1 == ERR && $- == *e* ]]; then
        _cellrun_unwind "$_cellrun_trap_status"
    fi
}

# Installs the real trap for each shared signal named in the arguments. The cell's action starts on
# the first line of the trap's text, so that its $LINENO is right.
_cellrun_arm() {
    local _cellrun_signal _cellrun_text
    for _cellrun_signal; do
        _cellrun_text="if { _cellrun_before $_cellrun_signal; } &>/dev/null; then "
        _cellrun_text+="{ _cellrun_status && :; } &>/dev/null; "
        _cellrun_text+="${_cellrun_actions[$_cellrun_signal]-}"$'\n'"fi"
        if [[ $_cellrun_signal == @(INT|ERR) ]]; then
            _cellrun_text+="; { _cellrun_after $_cellrun_signal; } &>/dev/null"
        elif [[ $_cellrun_signal != EXIT && ! ${_cellrun_actions[$_cellrun_signal]-} ]]; then
            _cellrun_text=-
        fi
        builtin trap -- "$_cellrun_text" "$_cellrun_signal"
    done
}

# Sets _cellrun_shared to the canonical name of the signal $1. Fails if $1 is not a shared signal.
_cellrun_is_shared() {
    case ${1^^} in
    0 | EXIT) _cellrun_shared=EXIT ;;
    2 | INT | SIGINT) _cellrun_shared=INT ;;
    ERR | DEBUG | RETURN) _cellrun_shared=${1^^} ;;
    *) return 1 ;;
    esac
}

# Implements `trap -p`. For the shared signals, prints the cell's actions instead of the real traps.
_cellrun_list_traps() {
    local _cellrun_signal _cellrun_shared
    (($# > 0)) || set -- {0..64} DEBUG ERR RETURN
    for _cellrun_signal; do
        if ! _cellrun_is_shared "$_cellrun_signal"; then
            builtin trap -p "$_cellrun_signal" || :
        elif [[ -v _cellrun_actions[$_cellrun_shared] ]]; then
            builtin printf 'trap -- %s %s\n' "${_cellrun_actions[$_cellrun_shared]@Q}" \
                "${_cellrun_shared/INT/SIGINT}"
        fi
    done >&246
}

# Replaces the builtin for cells. Its own output is discarded, to hide it from `set -x`; descriptors
# 246 and 247 are the caller's stdout and stderr.
trap() {
    case ${1--p} in
    -p) _cellrun_list_traps "${@:2}" && return 0 ;;
    --) shift ;;
    -?*)
        builtin trap "$@" >&246 2>&247 || return 2
        return 0
        ;;
    esac

    local _cellrun_action=- _cellrun_signal _cellrun_shared _cellrun_result=0
    if (($# > 1)) && [[ $1 != +([0-9]) ]]; then
        _cellrun_action=$1
        shift
    fi
    for _cellrun_signal; do
        if ! _cellrun_is_shared "$_cellrun_signal" ||
            [[ $BASHPID != "$$" && $_cellrun_shared != @(DEBUG|RETURN) ]]; then
            builtin trap -- "$_cellrun_action" "$_cellrun_signal" 2>&247 || _cellrun_result=1
            continue
        fi
        _cellrun_actions[$_cellrun_shared]=$_cellrun_action
        _cellrun_depths[$_cellrun_shared]=${#FUNCNAME[@]}
        [[ $_cellrun_action != - ]] || builtin unset "_cellrun_actions[$_cellrun_shared]"
        _cellrun_arm "$_cellrun_shared"
    done
    return "$_cellrun_result"
} 246>&1 247>&2 &>/dev/null

# Give these functions the trace attribute. Without it, bash would restore the previous DEBUG and
# RETURN traps when they return.
declare -ft trap _cellrun_arm _cellrun_list_traps
