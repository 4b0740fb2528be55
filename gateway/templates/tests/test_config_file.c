#include "gateway/templates/config_file.h"
#include "support/memory.h"
#include "support/tests/testing.h"

static const char toml[] = "# comment\n"
                           "a = 'x#y' # comment\n"
                           "\"b\" = [\n  \"q\\\"\", # ]\n  \"\"\"r\"\"\",\n]\n"
                           "pip.c = true\n"
                           "d = [{e = false, f = 1.5}]\n"
                           "[[index]]\nurl = \"1\"\n"
                           "[[ index ]]\r\nurl = \"2\"\r\n"
                           "[pip]\ng = \"\"\n";
static const char pip[] = "stray = 1\n[global]\r\n; comment\nIndex_URL: http://a:1/b=c\r\n"
                          "list =\n  one\n\n  two\n[install]\n  x = 1\n  y = 2\n";
static const char npm[] = "; comment\n# a=b\nregistry = http://a/ ; comment\n"
                          "ca[]=\"1\\n2\"\nca[]='3;'\n@s:registry=b\r\n[section]\nz=1\n";

static void assert_json(json_t *given, const char *expected)
{
    json_auto_t *config = given;
    AUTO(freep) char *text = json_dumps(config, JSON_COMPACT);
    for (char *at = text; (at = strchr(at, '"')) != NULL;)
        *at = '\'';
    assert_string_equal(text, expected);
}

static void test_each_format_is_read(void **state)
{
    assert_json(config_file_read_toml(toml),
                "{'a':'x#y','b':['q\\'','r'],'pip':{'c':true,'g':''},'d':[{'e':false,'f':null}],"
                "'index':[{'url':'1'},{'url':'2'}]}");
    assert_json(config_file_read_pip(pip),
                "{'global':{'index-url':'http://a:1/b=c','list':'one two'},"
                "'install':{'x':'1','y':'2'}}");
    assert_json(config_file_read_npm(npm),
                "{'registry':'http://a/','ca[]':['1\\n2','3;'],'@s:registry':'b'}");
}

static void test_what_is_written_reads_back_the_same(void **state)
{
    static const struct {
        const char *text;
        json_t *(*read)(const char *text);
        void (*write)(json_t *config, struct buffer *text);
    } formats[] = {
        {toml, config_file_read_toml, config_file_write_toml},
        {pip, config_file_read_pip, config_file_write_pip},
        {npm, config_file_read_npm, config_file_write_npm},
    };
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        json_auto_t *config = formats[i].read(formats[i].text);
        AUTO(buffer_free) struct buffer text = {0};
        formats[i].write(config, &text);
        json_auto_t *again = formats[i].read(buffer_text(&text));
        assert_true(json_equal(config, again));
    }
}

static void test_any_part_of_a_file_can_be_read_in_any_format(void **state)
{
    const char *const texts[] = {toml, pip, npm, "a=[[[[[[[[[[[[{{]=.\xff='\xff'"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        for (size_t start = 0; texts[i][start] != '\0'; start++) {
            for (size_t size = 0; size <= strlen(texts[i] + start); size++) {
                AUTO(freep) char *part = strndup(texts[i] + start, size);
                json_auto_t *as_toml = config_file_read_toml(part);
                json_auto_t *as_pip = config_file_read_pip(part);
                json_auto_t *as_npm = config_file_read_npm(part);
                assert_true(json_is_object(as_toml) && json_is_object(as_pip) &&
                            json_is_object(as_npm));
            }
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_format_is_read),
        cmocka_unit_test(test_what_is_written_reads_back_the_same),
        cmocka_unit_test(test_any_part_of_a_file_can_be_read_in_any_format),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
