/*
 * A mock engine for test_runtime.c. A cell's code names what the engine does:
 *
 *     mix      prints the lines a to g, through the runtime, descriptor 1 and a child process
 *     wait     prints "waiting", and blocks until it is interrupted
 *     abort    prints "last words", and calls abort()
 *     exit     prints "last words", and calls exit(3)
 *
 * Any other code is echoed to stdout.
 */
#pragma once

#include "kernels/runtime/runtime.h"
#include "protocol/emit.h"
#include "support/cleanup.h"

#include <semaphore.h>
#include <sys/wait.h>

struct mock {
    struct runtime *runtime;
    sem_t interrupted;
};

static inline void mock_print(struct mock *mock, const char *text)
{
    runtime_write(mock->runtime, STREAM_STDOUT, span_of(text));
}

static inline void mock_write_descriptor(const char *text)
{
    if (write(STDOUT_FILENO, text, strlen(text)) < 0)
        abort();
}

static inline void mock_mix_outputs(struct mock *mock)
{
    mock_print(mock, "a\n");
    mock_write_descriptor("b\n");
    mock_print(mock, "c\n");
    for (int i = 0; i < 100; i++) /* use up the ORDERED_WRITES of output.c */
        mock_print(mock, "");
    mock_print(mock, "d\n");
    runtime_flush(mock->runtime);
    mock_write_descriptor("e\n");
    if (fork() == 0) {
        mock_print(mock, "f\n");
        _exit(0);
    }
    wait(NULL);
    mock_print(mock, "g\n");
}

static inline void mock_execute(void *self, const struct cell *cell, struct buffer *reply)
{
    struct mock *mock = self;
    if (span_equals(cell->code, span_of("mix"))) {
        mock_mix_outputs(mock);
    } else if (span_equals(cell->code, span_of("wait"))) {
        mock_print(mock, "waiting");
        sem_wait(&mock->interrupted);
    } else if (span_equals(cell->code, span_of("abort"))) {
        mock_print(mock, "last words");
        abort();
    } else if (span_equals(cell->code, span_of("exit"))) {
        mock_print(mock, "last words");
        exit(3);
    } else {
        runtime_write(mock->runtime, STREAM_STDOUT, cell->code);
    }
    emit_text_member(reply, "status", "ok");
}

static inline void mock_describe(void *self, struct buffer *reply)
{
    emit_text_member(reply, "banner", "mock");
}

static inline void mock_interrupt(void *self)
{
    sem_post(&((struct mock *)self)->interrupted);
}

/* Runs a kernel with the mock engine until it is shut down, and then exits the process. */
static inline _Noreturn void mock_serve(const char *connection_file)
{
    static const struct engine engine = {
        .describe = mock_describe,
        .execute = mock_execute,
        .interrupt = mock_interrupt,
    };
    struct mock mock = {.runtime = runtime_prepare(&engine, &mock)};
    sem_init(&mock.interrupted, 0, 0);
    struct error err;
    bool served = runtime_serve(mock.runtime, connection_file, &err);
    runtime_free(mock.runtime);
    exit(served ? EXIT_SUCCESS : EXIT_FAILURE);
}
