/* The C library of the porter's rows. JavaCPP compiles it into its JNI code, and natptr loads it. */

typedef struct Link {
    struct Link *next;
    long long value;
} Link;

typedef int (*Step)(int value);

int peer_nothing(void) { return 1; }

void peer_add(const float *left, const float *right, float *sum) { *sum = *left + *right; }

int peer_repeat(Step step, int times) {
    int value = 0;
    while (times-- > 0) value = step(value);
    return value;
}
