/*
 * How a cell calls the application's tools.
 *
 * The execute_request of a cell with tools has this metadata, where each tool is as its client gave
 * it:
 *
 *     "cellrun_tools": {"socket": PATH, "tools": [{"name", "description", "parameters"}, ...]}
 *
 * The server listens on that Unix stream socket until the cell ends. Any of the cell's processes
 * may connect, and may have many calls open on one connection. Each line starts with a number that
 * the caller has chosen for the call, and a space:
 *
 *     to the server   7 {"name": NAME, "args": [...], "kwargs": {...}}
 *                     7 null                                              cancels the call
 *     to the cell     7 {"value": VALUE}
 *                     7 {"error": {"name": NAME, "message": TEXT}}
 *
 * Closing a connection cancels its open calls. In any value, {"$bytes": BASE64} stands for bytes.
 */
#pragma once

#define TOOL_BYTES_KEY "$bytes"

enum {
    TOOL_MAX_VALUE_MB = 16 /* for the JSON of a call's arguments, and for that of its result */
};
