/*
 * The messages between a process tree (process_tree.h) and its subreaper, the program
 * cellrun-subreaper (subreaper_main.c). They travel on a Unix stream socket.
 *
 * A request is one byte: the number of a signal to send to all of the subreaper's descendants.
 */
#pragma once

#include "support/processes.h"

enum subreaper_report_kind {
    SUBREAPER_EXITED,    /* the tree's first process has ended */
    SUBREAPER_SIGNALLED, /* the oldest request that was not yet reported has been carried out */
};

struct subreaper_report {
    enum subreaper_report_kind kind;
    struct exit_status exit_status; /* for SUBREAPER_EXITED */
};
