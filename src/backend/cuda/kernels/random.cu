// The draws of `Distribution::at`, a thread for each. Given: T, W and FRACTION_BITS.

inline T element(f64 draw) { return cast<T>(cast<W>(same<W, i64> ? floor(draw) : draw)); }

KERNEL(256) uniform(i64 count, T* output, Key key, f64 low, f64 high, f64 ceiling) {
    i64 n = thread_number();
    if (n >= count) return;
    f64 draw = low + (high - low) * key.fraction(n, FRACTION_BITS);
    output[n] = element(draw > ceiling ? ceiling : draw);
}

KERNEL(256) bernoulli(i64 count, T* output, Key key, u64 bar, u64, u64) {
    i64 n = thread_number();
    if (n < count) output[n] = element(key.trial(n, bar));
}

KERNEL(256) normal(i64 count, T* output, Key key, f64 mean, f64 deviation, f64) {
    i64 n = thread_number();
    if (n >= count) return;
    f64 radius = sqrt(-2.0 * log(1.0 - key.fraction(2 * n, 53)));
    f64 angle = 6.283185307179586 * key.fraction(2 * n + 1, 53);
    output[n] = element(mean + deviation * radius * cos(angle));
}
