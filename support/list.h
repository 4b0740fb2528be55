/* A growing list of owned strings, in the shape that execve takes. A zeroed list is empty. */
#pragma once

#include <stddef.h>

struct list {
    char **items; /* ends with NULL, once there is an item */
    size_t count;
};

/* Takes item. */
void list_add(struct list *list, char *item);

/* Adds copies. */
void list_add_all(struct list *list, const struct list *others);

/* Removes the first item with that text, if there is one. */
void list_remove(struct list *list, const char *text);

void list_free(struct list *list);
