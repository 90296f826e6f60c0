// The loads and stores of a chain's `Links`, which `chain.rs` writes. A thread takes N neighbours.

template <class V, int N> struct alignas(sizeof(V) * N) Pack { V lanes[N]; };

// An array may start anywhere in its buffer, and elsewhere in each run.
template <int N, class V> inline bool is_aligned(const V* first) { return u64(first) % (sizeof(V) * N) == 0; }

template <class V, int N> inline Pack<V, N> load(u64 address, i64 offset, i64 step = 1) {
    const V* first = (const V*)address + offset;
    if (step == 1 && is_aligned<N>(first)) return *(const Pack<V, N>*)first;
    Pack<V, N> x;
#pragma unroll
    for (int lane = 0; lane < N; lane++) x.lanes[lane] = first[lane * step];
    return x;
}

// Position `n` of an array whose `axes` are pairs of a size and a stride, the innermost first.
template <class V, int N, int RANK> inline Pack<V, N> load_strided(u64 address, u64 n, const u64* axes) {
    u64 offset = 0;
#pragma unroll
    for (int axis = 0; axis < RANK; axis++) {
        u64 outer = axis + 1 == RANK ? 0 : n / axes[2 * axis];
        offset += (n - outer * axes[2 * axis]) * axes[2 * axis + 1];
        n = outer;
    }
    return load<V, N>(address, offset, axes[1]);
}

template <class V, int N> inline void store(u64 address, i64 offset, const Pack<V, N>& y) {
    V* first = (V*)address + offset;
    if (is_aligned<N>(first)) {
        *(Pack<V, N>*)first = y;
        return;
    }
#pragma unroll
    for (int lane = 0; lane < N; lane++) first[lane] = y.lanes[lane];
}

template <class W> inline W number(u64 word) { return same<W, i64> ? W(i64(word)) : W(__longlong_as_double(word)); }
