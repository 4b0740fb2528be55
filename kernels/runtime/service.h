/*
 * The service thread: everything that must go on while a cell runs. It answers the control and
 * heartbeat channels, moves output, and ends the kernel when whoever launched it is gone. It never
 * waits for the engine, so a cell that holds the interpreter's lock delays none of this.
 */
#pragma once

#include "kernels/runtime/internal.h"

struct service;

MUST_USE bool service_start(struct runtime *runtime, struct service **out, struct error *err);

/* Joins the thread and frees it. */
void service_stop(struct service *service);
