/* A growable list of strings that it owns, usable as argv or envp. A zeroed list is empty. */
#pragma once

#include <stddef.h>

struct list {
    char **items; /* ends with NULL, once there is an item */
    size_t count;
    size_t capacity;
};

/* Appends `item`, and takes ownership of it. */
void list_add(struct list *list, char *item);

/* These three append copies of the strings. `texts` ends with NULL. */
#define LIST_ADD(list, ...) list_add_each(list, (const char *const[]){__VA_ARGS__, NULL})
void list_add_each(struct list *list, const char *const *texts);
void list_add_all(struct list *list, const struct list *others);

/* Removes the first item with that text, if there is one. */
void list_remove(struct list *list, const char *text);

void list_free(struct list *list);
