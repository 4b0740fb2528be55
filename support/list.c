#include "support/list.h"

#include "support/memory.h"

#include <string.h>

void list_add(struct list *list, char *item)
{
    if (list->count + 2 > list->capacity) {
        list->capacity = 2 * (list->count + 2);
        list->items = memory_check(reallocarray(list->items, list->capacity, sizeof *list->items));
    }
    list->items[list->count++] = item;
    list->items[list->count] = NULL;
}

void list_add_each(struct list *list, const char *const *texts)
{
    while (*texts != NULL)
        list_add(list, text_copy(*texts++));
}

void list_add_all(struct list *list, const struct list *others)
{
    for (size_t i = 0; i < others->count; i++)
        list_add(list, text_copy(others->items[i]));
}

void list_remove(struct list *list, const char *text)
{
    for (size_t i = 0; i < list->count; i++) {
        if (strcmp(list->items[i], text) == 0) {
            free(list->items[i]);
            memmove(&list->items[i], &list->items[i + 1], (list->count-- - i) * sizeof(char *));
            return;
        }
    }
}

void list_free(struct list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (struct list){0};
}
