/* Fuzzes what reads a sandbox's bytes: DNS queries, TLS hellos and HTTP heads. */
#include "gateway/egress/dns.h"
#include "gateway/egress/greeting.h"
#include "support/tests/fuzzing.h"

static void fuzz_dns(struct span input)
{
    json_auto_t *policy = json_pack("{s[s]}", "allowOut", "*.a");
    struct ruleset *ruleset =
        ruleset_new((struct ruleset_spec){.sandbox_policy = policy, .is_offline = true});
    AUTO(dns_table_free) struct dns_table table = {0};
    AUTO(buffer_free) struct buffer reply = {0};
    AUTO(freep) char *refused = dns_answer(&table, ruleset, input, &reply);
    in_addr_t address = 0; /* an answer ends with it */
    if (reply.size >= sizeof address)
        memcpy(&address, reply.data + reply.size - sizeof address, sizeof address);
    const char *assigned = dns_table_find(&table, ntohl(address));
    require((assigned != NULL) == (table.names != NULL));
    require(assigned == NULL || (refused == NULL && strcmp(strrchr(assigned, '.'), ".a") == 0));
    require(reply.size <= input.size + 16);
    ruleset_release(ruleset);
}

static void fuzz_greeting(struct span input)
{
    static struct greeting_parser parser;
    struct greeting greeting;
    bool is_complete = greeting_parse(&parser, input, &greeting);
    require(greeting.name[0] == '\0' || (is_complete && policy_is_name(greeting.name)));
}

/* Makes the input the name in a valid hello, which random bytes would seldom reach. */
static void fuzz_server_name(struct span name)
{
    if (name.size > 200)
        return;
    const uint8_t size = (uint8_t)name.size;
    const uint8_t start[] = {22, 3, 1, 0, (uint8_t)(size + 53), 1, 0, 0, (uint8_t)(size + 49),
                             3,  3};
    const uint8_t random[32] = {0};
    const uint8_t rest[] = {
        0, 0, 2, 0x13, 1, 1, 0, 0, (uint8_t)(size + 6), 0, 0, 0, (uint8_t)(size + 2), 0, size};
    AUTO(buffer_free) struct buffer hello = {0};
    buffer_add(&hello, start, sizeof start);
    buffer_add(&hello, random, sizeof random);
    buffer_add(&hello, rest, sizeof rest);
    buffer_add(&hello, name.data, name.size);
    fuzz_greeting(buffer_span(&hello));
}

static void fuzz(struct span input)
{
    fuzz_dns(input);
    fuzz_greeting(input);
    fuzz_server_name(input);
}
