#include "protocol/runtime_dir.h"
#include "support/tests/testing.h"

#include <libgen.h>

static unsigned mode_of(const char *path)
{
    struct stat info;
    assert_int_equal(stat(path, &info), 0);
    return info.st_mode & 0777;
}

static void test_the_connection_file_is_private_and_is_removed_on_free(void **state)
{
    umask(0);
    struct runtime_dir *runtime_dir;
    struct error err;
    assert_true(runtime_dir_create(TRANSPORT_TCP, SIGNATURE_SHA512, &runtime_dir, &err));
    AUTO(freep) char *directory = text_copy(runtime_dir_connection_file(runtime_dir));
    dirname(directory);
    assert_int_equal(mode_of(runtime_dir_connection_file(runtime_dir)), 0600);
    assert_int_equal(mode_of(directory), 0700);

    struct connection loaded;
    const struct connection *created = runtime_dir_connection(runtime_dir);
    assert_true(connection_load(runtime_dir_connection_file(runtime_dir), &loaded, &err));
    assert_memory_equal(loaded.ports, created->ports, sizeof loaded.ports);
    assert_string_equal(loaded.key, created->key);
    assert_int_equal(strlen(loaded.key), 64);
    assert_int_equal(loaded.scheme, SIGNATURE_SHA512);

    scratch_write(directory, "socket-1", "");
    runtime_dir_free(runtime_dir);
    assert_int_equal(access(directory, F_OK), -1);
}

static void test_a_path_too_long_for_a_socket_falls_back_to_tcp(void **state)
{
    AUTO(freep) char *original_tmpdir = text_copy(system_temporary_directory());
    AUTO(freep) char *long_tmpdir = text_format("%s/%0100d", (char *)*state, 0);
    assert_int_equal(mkdir(long_tmpdir, 0700), 0);
    setenv("TMPDIR", long_tmpdir, 1);
    struct runtime_dir *runtime_dir;
    struct error err;
    bool is_created = runtime_dir_create(TRANSPORT_IPC, SIGNATURE_SHA256, &runtime_dir, &err);
    setenv("TMPDIR", original_tmpdir, 1);

    assert_true(is_created);
    AUTO(freep)
    char *endpoint = connection_endpoint(runtime_dir_connection(runtime_dir), CHANNEL_SHELL);
    assert_contains(endpoint, "tcp://127.0.0.1:");
    runtime_dir_free(runtime_dir);
}

static void test_a_bad_file_is_refused_with_its_cause(void **state)
{
    static const char *const cases[][2] = {
        {"{", "not valid JSON"},
        {"[]", "not a JSON object"},
        {"{}", "shell_port must be"},
        {"{\"transport\":\"udp\"}", "transport must be"},
        {"{\"signature_scheme\":\"hmac-md5\"}", "hmac-md5"},
        {"{\"key\":7}", "key must be a string"},
    };
    AUTO(freep) char *path = text_format("%s/c.json", (char *)*state);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        scratch_write(*state, "c.json", cases[i][0]);
        struct error err;
        assert_false(connection_load(path, &(struct connection){0}, &err));
        assert_contains(err.text, cases[i][1]);
        assert_contains(err.text, path);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_connection_file_is_private_and_is_removed_on_free),
        scratch_test(test_a_path_too_long_for_a_socket_falls_back_to_tcp),
        scratch_test(test_a_bad_file_is_refused_with_its_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
