# shellcheck shell=bash
# Gives workspace commands and terminals the same PATH as cells. They run in login shells, where
# Debian's /etc/profile overwrites PATH. common/process/login_shell.c has bash source this
# file after the profile, and passes the cells' PATH in _CELLRUN_PATH, which goes back in front.
if shopt -q login_shell && [[ ! ${_cellrun_has_logged_in-} ]]; then
    _cellrun_has_logged_in=1
    [[ $PATH == "${_CELLRUN_PATH:=$PATH}" ]] || PATH=$_CELLRUN_PATH:$PATH
fi
