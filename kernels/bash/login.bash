# shellcheck shell=bash
# Commands and terminals are login shells, and Debian's profile overwrites their PATH. This runs
# after it, and puts the PATH that cells have back in front.
if shopt -q login_shell && [[ ! ${_cellrun_has_logged_in-} ]]; then
    _cellrun_has_logged_in=1
    [[ $PATH == "${_CELLRUN_PATH:=$PATH}" ]] || PATH=$_CELLRUN_PATH:$PATH
fi
