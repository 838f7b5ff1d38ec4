#include "kinds.h"

#include <stdlib.h>
#include <string.h>

int kinds_freed;
const char kinds_version[] = "1.2";
const point kinds_unit = {1, 2};

int stat_like(struct stat_like *given) { return given->size; }
flags flags_make(void) { return (flags){5, -3, true, MODE_OFF, 1ull << 39, 'z'}; }
int flags_sum(flags given) { return given.a + given.b + given.c + given.d + (given.e >> 39); }
double packed_sum(const packed *given) { return given->tag + given->size + given->weight; }
point apply(transform *change, point start) { return change(start, true); }
bool is_even(int value) { return value % 2 == 0; }
float _Complex twice(float _Complex value) { return 2 * value; }
int renamed(int value) { return value + 2; }
int labelled(void) { return 9; }
const char *result_text(result value) { return "try later"; }
result try_it(int fail) { return fail ? RESULT_BUSY : RESULT_OK; }
size_t node_label_length(const node *root) { return strlen(root->label); }
void node_fill(node *target) { target->label = "filled"; }
int sum_list(int count, va_list list) { return count; }

flexible *flexible_make(size_t count) {
    flexible *made = malloc(sizeof *made + count * sizeof(short));
    for (made->count = 0; made->count < count; made->count++) made->items[made->count] = 10 * made->count;
    return made;
}

/* Takes an int, a double and a string, `count` times. */
double sum(int count, ...) {
    va_list list;
    va_start(list, count);
    double total = 0;
    while (count--) {
        total += va_arg(list, int);
        total += va_arg(list, double);
        total += strlen(va_arg(list, char *));
    }
    va_end(list);
    return total;
}

node *node_make(int children) {
    node *made = calloc(1, sizeof *made);
    *made = (node){calloc(children + 1, sizeof made), children, "node"};
    while (children--) made->children[children] = node_make(0);
    return made;
}

void node_free(node *root) {
    for (int at = 0; at < root->child_count; at++) node_free(root->children[at]);
    kinds_freed++;
    free(root->children);
    free(root);
}
