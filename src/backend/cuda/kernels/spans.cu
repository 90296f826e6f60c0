// A thread's share of a row: 16 bytes of neighbours, which move in one instruction. Given: T and W.
//
// A span that is cut short or misaligned moves element by element, but is still one thread's. So the
// order of a sum does not depend on where an array starts.

constexpr int SPAN = 16 / sizeof(T);

// A number for each element of a span.
struct Values {
    W lanes[SPAN];
    W& operator[](int k) { return lanes[k]; }
};

struct alignas(16) Words { u32 words[4]; };

// The compiler would split a plain store, to share it with the branch that goes element by element.
inline void store_words(void* to, Words x) {
#ifdef __CUDACC_RTC__
    asm volatile("st.global.v4.u32 [%0], {%1, %2, %3, %4};"
                 :: "l"(__cvta_generic_to_global(to)), "r"(x.words[0]), "r"(x.words[1]), "r"(x.words[2]), "r"(x.words[3])
                 : "memory");
#else
    *(Words*)to = x;
#endif
}

union Stored {
    Words whole;
    T lanes[SPAN];
};

struct Span {
    i64 start;
    int count;

    // The span at `start` in a row of `len` elements. It is empty past the row's end.
    Span(i64 start, i64 len) : start(start), count(len - start >= SPAN ? SPAN : len > start ? int(len - start) : 0) {}

    template <class Visit> void each(Visit visit) const {
#pragma unroll
        for (int k = 0; k < SPAN; k++) {
            if (k < count) visit(k);
        }
    }

    bool is_whole(const T* row) const { return count == SPAN && u64(row + start) % 16 == 0; }

    // It has zeros past the row's end.
    Values load(const T* row) const {
        Values x = {};
        if (is_whole(row)) {
            Stored stored = {*(const Words*)(row + start)};
#pragma unroll
            for (int k = 0; k < SPAN; k++) x[k] = widen(stored.lanes[k]);
        } else {
            each([&](int k) { x[k] = widen(row[start + k]); });
        }
        return x;
    }

    // The same, or `missing` all through if `row` is null.
    Values load_or(const T* row, W missing) const {
        if (row) return load(row);
        Values x;
#pragma unroll
        for (int k = 0; k < SPAN; k++) x[k] = missing;
        return x;
    }

    // Writes `value(k)` to each element `k`.
    template <class Value> void store(T* row, Value value) const {
        T lanes[SPAN];
#pragma unroll
        for (int k = 0; k < SPAN; k++) lanes[k] = cast<T>(W(value(k)));
        if (is_whole(row)) {
            Stored stored;
#pragma unroll
            for (int k = 0; k < SPAN; k++) stored.lanes[k] = lanes[k];
            store_words(row + start, stored.whole);
        } else {
            each([&](int k) { row[start + k] = lanes[k]; });
        }
    }
};

// Calls `visit` with this thread's spans of its block's row.
template <class Visit> inline void each_span(i64 len, Visit visit) {
    for (i64 start = threadIdx.x * SPAN; start < len; start += blockDim.x * SPAN) visit(Span(start, len));
}

// Calls `visit` with this thread's elements of its block's row.
template <class Visit> inline void each_value(const T* row, i64 len, Visit visit) {
    each_span(len, [&](Span span) {
        Values x = span.load(row);
        span.each([&](int k) { visit(x[k]); });
    });
}
