#!/bin/bash
# The gateway image's entry point: runs `cellrun gateway` with the given flags, as this process.
# Without CELLRUN_API_KEY it makes a key once, and keeps it in the state directory.
set -euo pipefail

# The gateway prints variables for clients beside it. These edits fit them to the container's host,
# where the bundle's path does not exist.
edits=(-e 's|=http://0\.0\.0\.0:|=http://127.0.0.1:|' -e '/^export .*\/bundle.*\.pem/d')

key_file=$CELLRUN_STATE_DIR/api-key
if [[ ${CELLRUN_API_KEY-} == *[![:space:]]* ]]; then
    rm -f "$key_file"
    edits+=(-e '/^export E2B_API_KEY=/d') # keeps the user's secret out of the container's log
else
    if [[ ! -s $key_file ]]; then
        mkdir -p "$CELLRUN_STATE_DIR"
        (umask 077 && echo "e2b_$(openssl rand -hex 20)" >"$key_file")
    fi
    CELLRUN_API_KEY=$(<"$key_file")
    export CELLRUN_API_KEY
fi

# With these flags the gateway ends at once, and the container would end before sed had printed.
case " $* " in
*" --help "* | *" --check "* | *" -- "*) exec cellrun gateway "$@" ;;
*) exec cellrun gateway "$@" > >(exec sed --unbuffered "${edits[@]}") ;;
esac
