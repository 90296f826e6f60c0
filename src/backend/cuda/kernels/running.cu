// Linear recurrences and running maxima along `len` in `[blocks, len, width]`, with a thread for each
// line. Given: T, which is a working type.

inline i64 start_of(i64 line, i64 len, i64 width) { return line / width * len * width + line % width; }

// With no `x` it is the running product.
KERNEL(256) linear_scan(i64 lines, i64 len, i64 width, const T* decay, const T* x, T* output, i64 reverse) {
    i64 line = thread_number();
    if (line >= lines) return;
    i64 start = start_of(line, len, width);
    T state = x ? 0 : 1;
    for (i64 step = 0; step < len; step++) {
        i64 n = start + (reverse ? len - 1 - step : step) * width;
        if constexpr (same<T, i64>) state = multiply(decay[n], state);
        else state = x ? decay[n] * state + x[n] : decay[n] * state;
        output[n] = state;
    }
}

KERNEL(256) running_arg_max(i64 lines, i64 len, i64 width, const T* x, i64* output) {
    i64 line = thread_number();
    if (line >= lines) return;
    i64 start = start_of(line, len, width), position = 0;
    T peak = x[start];
    for (i64 step = 0; step < len; step++) {
        T value = x[start + step * width];
        if (value >= peak || value != value) {
            peak = value;
            position = step;
        }
        output[start + step * width] = position;
    }
}
