/*
 * Keeps the recorded sizes of volumes up to date while sandboxes mount them, and so write to them
 * directly. It measures one volume at a time, and spends at most a tenth of the time on that.
 */
#pragma once

#include "gateway/templates/planner.h"

struct volume_meter;

/* Borrows `planner`. */
struct volume_meter *volume_meter_new(struct planner *planner);

void volume_meter_free(struct volume_meter *meter);
