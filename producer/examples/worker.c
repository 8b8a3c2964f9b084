/* A worker process: its own copy of the shop's database, and one client to answer. */
#include <err.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>

#include <tracewire.h>

#include "shop.h"

static sqlite3 *database;

static void check(int status) {
    if (status != SQLITE_OK && status != SQLITE_ROW)
        errx(EXIT_FAILURE, "SQLite: %s", sqlite3_errmsg(database));
}

static void load_database(void) {
    TW_SLICE("db", "load database"); /* lasts until the end of the scope */
    check(sqlite3_open(":memory:", &database));
    char script[512];
    snprintf(script, sizeof script,
             "CREATE TABLE customers (id INTEGER PRIMARY KEY, discount);"
             "CREATE TABLE orders (id INTEGER PRIMARY KEY, customer, cents);"
             "WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n LIMIT %d)"
             "  INSERT INTO orders SELECT i, i %% %d, 100 + i * 37 %% 9900 FROM n;"
             "INSERT INTO customers SELECT id, id %% 4 * 5 FROM orders LIMIT %d;",
             N_ORDERS, N_CUSTOMERS, N_CUSTOMERS);
    check(sqlite3_exec(database, script, NULL, NULL, NULL));
}

static void create_index(void) {
    TW_SLICE("db", "create index");
    check(
        sqlite3_exec(database, "CREATE INDEX by_customer ON orders (customer)", NULL, NULL, NULL));
}

static int query(const char *sql, int customer) {
    sqlite3_stmt *statement;
    check(sqlite3_prepare_v2(database, sql, -1, &statement, NULL));
    check(sqlite3_bind_int(statement, 1, customer));
    check(sqlite3_step(statement));
    const int answer = sqlite3_column_int(statement, 0);
    sqlite3_finalize(statement);
    return answer;
}

static int find_discount(int customer) {
    TW_SLICE("db", "find discount");
    return query("SELECT discount FROM customers WHERE id = ?", customer);
}

/* The slow spot. It looks as harmless as the query above, but with no index it reads every order.
 */
static int sum_orders(int customer) {
    TW_SLICE("db", "sum orders");
    return query("SELECT sum(cents) FROM orders WHERE customer = ?", customer);
}

static void send_reply(int cents) {
    TW_INSTANT("net", "send reply");
    printf("%d.%02d\n", cents / 100, cents % 100);
    fflush(stdout);
}

static int handle_request(int customer) {
    TW_BEGIN("shop", "handle request", TW_INT("customer", customer)); /* with an argument */
    const int discount = find_discount(customer);
    const int cents = sum_orders(customer) * (100 - discount) / 100;
    TW_END("shop");
    return cents;
}

int worker_run(bool has_index) {
    load_database();
    if (has_index)
        create_index();
    for (char line[32]; fgets(line, sizeof line, stdin);)
        send_reply(handle_request((int)strtol(line, NULL, 10)));
    sqlite3_close(database);
    return EXIT_SUCCESS;
}
