// Arg-extremes and sorts of contiguous lines of `len` elements. Given: T and W.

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

// Where `order[i]` goes when the sorted stretches of `run` positions among `len` are merged in pairs.
// It moves up by the number in the other stretch that precede it.
template <class Index>
inline Index merged_place(const T* line, const Index* order, Index i, Index len, Index run, bool descending) {
    Index other = (i & ~(run - 1)) ^ run, low = other, high = other + run < len ? other + run : len;
    while (low < high) {
        Index middle = (low + high) / 2;
        if (precedes(line, order[middle], order[i], descending)) low = middle + 1;
        else high = middle;
    }
    return (i & ~run) + low - other;
}

// Sorts each stretch of `run` positions, which is a power of two, with as many threads of one block.
KERNEL(1024) sort_runs(i64 lines, i64 len, i64 run, const T* x, i64* order, i64 descending) {
    __shared__ int positions[1024];
    i64 runs = (len + run - 1) / run, stretch = thread_number() / run, line = stretch / runs, start = stretch % runs * run;
    int count = line >= lines ? 0 : len - start < run ? len - start : run;
    int position = threadIdx.x % u32(run), place = position;
    int* sorted = positions + threadIdx.x - position;
    for (int width = 1; width < run; width *= 2) {
        __syncthreads();
        if (place < count) sorted[place] = position;
        __syncthreads();
        if (place < count) place = merged_place(x + line * len + start, sorted, place, count, width, descending);
    }
    if (place < count) order[line * len + start + place] = start + position;
}

// A thread for each element.
KERNEL(256) merge_runs(i64 count, i64 len, i64 run, const T* x, const i64* order, i64* merged, i64 descending) {
    i64 n = thread_number();
    if (n >= count) return;
    i64 i = n % len, line = n - i;
    merged[line + merged_place(x + line, order + line, i, len, run, descending)] = order[n];
}
