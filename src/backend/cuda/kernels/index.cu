// Gather, and scatter, its transpose. An index out of range raises the fault and touches
// nothing. Given: T and W.

// The walk is over the output, the index, and `x` standing still along the axis.
KERNEL(256) gather(i64 count, Walk<3> walk, T* output, const i64* index, const T* x, i64 size, i64 step, Fault* fault) {
    i64 n = thread_number(), at[3];
    if (n >= count) return;
    walk.locate(n, at);
    i64 slot = index[at[1]];
    output[at[0]] = in_range(slot, size, fault) ? x[at[2] + slot * step] : T{};
}

// An array's elements along the axis.
template <class V> struct Line {
    V* start;
    i64 step;
    V& operator[](i64 n) const { return start[n * step]; }
};

// `order` sorts each line of the index, so equal indices are neighbours, and the thread at the first
// of them adds them all up, or keeps the `largest`. That needs no atomics, and so gives the same bits
// every time.
//
// The walk is over a row-major layout, the position along the axis, and the lines' starts.
KERNEL(256) scatter(i64 count, Walk<6> walk, Line<T> target, Line<const T> source, Line<const i64> index,
                    Line<const i64> order, i64 len, i64 size, Fault* fault, i64 largest) {
    i64 n = thread_number(), at[6];
    if (n >= count) return;
    walk.locate(n, at);
    target.start += at[2];
    source.start += at[3];
    index.start += at[4];
    order.start += at[5];
    i64 i = at[1], slot = index[order[i]];
    if ((i > 0 && index[order[i - 1]] == slot) || !in_range(slot, size, fault)) return;
    W total = widen(target[slot]);
    for (; i < len && index[order[i]] == slot; i++) {
        W term = widen(source[order[i]]);
        if (!largest) total = add(total, term);
        else if (term > total || term != term) total = term;
    }
    target[slot] = cast<T>(total);
}
