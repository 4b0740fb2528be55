# shellcheck shell=bash disable=SC2064
# Ends a cell without ending the shell, and shares the traps that this takes with the cell's own.
#
# An interrupt, or a failure under `set -e`, sets a DEBUG trap that returns from every function and
# breaks out of every loop. The EXIT trap saves the state. So `trap` is a function here,
# which keeps the cell's actions for these signals in a table and puts ours around them.

declare -A _cellrun_actions=() _cellrun_depths=()
_cellrun_trap_status=0
_cellrun_stopped_with=
_cellrun_options=
_cellrun_signals=0
_cellrun_nesting=0

# Gives $? the value that it had before our own commands ran.
_cellrun_status() {
    return "$_cellrun_trap_status"
}

# With extdebug, a DEBUG trap that fails skips its command. It leaves one loop at a time: a `for`
# whose head is skipped does not count itself, so a longer jump would overshoot and end the script.
# Skipping the head of a `for` over words would only go on to the next word.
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

# _cellrun_unwind STATUS
_cellrun_unwind() {
    [[ ${_cellrun_running-} && $BASHPID == "$$" ]] || return 0
    [[ $_cellrun_stopped_with ]] || _cellrun_options=$-
    _cellrun_stopped_with=$1
    set +e
    shopt -s extdebug
    builtin trap "$_cellrun_unwinder" DEBUG
}

_cellrun_stop_unwinding() {
    [[ $_cellrun_stopped_with ]] || return 0
    shopt -u extdebug # which turns -E and -T off too
    set "-h${_cellrun_options//[!eET]/}"
    _cellrun_stopped_with=
    _cellrun_arm DEBUG
}

# Whether the cell's own action for this signal is due. Between cells, stdin is the socket.
_cellrun_before() {
    _cellrun_trap_status=$?
    case $1 in
    EXIT) _cellrun_save_state || : ;;
    RETURN | DEBUG) [[ ${FUNCNAME[1]} != @(trap|_cellrun_*) && ! -S /dev/fd/0 ]] ;;
    # We need -E, but without it and -e, functions and subshells would not inherit the action.
    ERR)
        [[ ! -S /dev/fd/0 ]] &&
            [[ $- == *e* || ($BASHPID == "$$" && ${#FUNCNAME[@]} -le ${_cellrun_depths[ERR]-0}) ]]
        ;;
    INT) ((_cellrun_nesting++, _cellrun_signals++ == 0)) && [[ ! -S /dev/fd/0 ]] ;;
    esac
}

_cellrun_after() {
    if [[ $1 == INT ]]; then
        # The signal comes ten times a second, and the cell's own action gets two seconds.
        ((--_cellrun_nesting > 0 && _cellrun_signals < 20)) || _cellrun_unwind 130
    elif [[ $1 == ERR && $- == *e* ]]; then
        _cellrun_unwind "$_cellrun_trap_status"
    fi
}

# The action starts on the trap's first line, so that its $LINENO is right.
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

# Sets _cellrun_shared to the name of a signal that is in the table's care, or else fails.
_cellrun_is_shared() {
    case ${1^^} in
    0 | EXIT) _cellrun_shared=EXIT ;;
    2 | INT | SIGINT) _cellrun_shared=INT ;;
    ERR | DEBUG | RETURN) _cellrun_shared=${1^^} ;;
    *) return 1 ;;
    esac
}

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

trap() {
    case ${1--p} in
    -p) _cellrun_list_traps "${@:2}" && return 0 ;;
    --) shift ;;
    -?*) builtin trap "$@" >&246 2>&247 && return 0 || return 2 ;;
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

# Otherwise bash would put the earlier DEBUG and RETURN traps back when these return.
declare -ft trap _cellrun_arm _cellrun_list_traps
