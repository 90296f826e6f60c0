// Arg-extremes, sorts and scans of contiguous lines of `len` elements. Given: T and W.

// Whether position `i` of `line` sorts before position `j`. NaN is the largest value, and ties keep
// their order, so no two positions are level.
inline bool precedes(const T* line, i64 i, i64 j, bool descending) {
    W a = widen(line[descending ? j : i]), b = widen(line[descending ? i : j]);
    if (a == b || (a != a && b != b)) return i < j;
    return a < b || b != b;
}

// A block for each line.
KERNEL(1024) arg_extreme(i64 len, const T* x, i64* output, i64 largest) {
    const T* line = x + blockIdx.x * len;
    auto better = [=](i64 i, i64 j) {
        W a = widen(line[i]), b = widen(line[j]);
        // A NaN wins either way.
        return precedes(line, i, j, largest || a != a || b != b) ? i : j;
    };
    i64 best = 0;
    for (i64 n = threadIdx.x; n < len; n += blockDim.x) best = better(best, n);
    best = across_block(best, better);
    if (threadIdx.x == 0) output[blockIdx.x] = best;
}

// Sorts each stretch of `run` positions: an element's rank is the number that precede it.
KERNEL(256) sort_runs(i64 count, i64 len, i64 run, const T* x, i64* order, i64 descending) {
    i64 n = thread_number();
    if (n >= count) return;
    i64 i = n % len, line = n - i, start = i - i % run, rank = start;
    for (i64 j = start; j < start + run && j < len; j++) rank += precedes(x + line, j, i, descending);
    order[line + rank] = i;
}

// Merges sorted stretches in pairs: an element moves up by the number in the other that precede it.
KERNEL(256) merge_runs(i64 count, i64 len, i64 run, const T* x, const i64* order, i64* merged, i64 descending) {
    i64 n = thread_number();
    if (n >= count) return;
    i64 i = n % len, line = n - i, other = (i / run ^ 1) * run;
    i64 low = other, high = other + run < len ? other + run : len;
    while (low < high) {
        i64 middle = (low + high) / 2;
        if (precedes(x + line, order[line + middle], order[n], descending)) low = middle + 1;
        else high = middle;
    }
    merged[line + i - i % (2 * run) + i % run + low - other] = order[n];
}

// A thread for each line. Floats accumulate in f64, where a running sum does not stall.
KERNEL(256) scan(i64 lines, i64 len, const T* x, T* output, f64 decay, i64 reverse) {
    i64 line = thread_number(), whole = 0;
    if (line >= lines) return;
    f64 total = 0;
    for (i64 step = 0; step < len; step++) {
        i64 n = line * len + (reverse ? len - 1 - step : step);
        if constexpr (same<W, i64>) output[n] = cast<T>(whole = add(whole, cast<i64>(x[n])));
        else output[n] = cast<T>(total = widen(x[n]) + decay * total);
    }
}
