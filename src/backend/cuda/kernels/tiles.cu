// Products of half-type tiles on the tensor cores. Given: T and DEPTH, a multiple of 16.
//
// A block is four warps. Each keeps 16 rows of the left operand and of the result in registers, and
// all share the right operand, a tile in shared memory.

constexpr int TILE = 64;

#ifdef __CUDACC_RTC__
// Four 8 by 8 matrices. Lane `n` gives the address of row `n % 8` of matrix `n / 8`, and gets
// columns `2 * (n % 4)` and the next of row `n / 4` of each matrix, or of its transpose.
template <bool transposed> inline void load_matrices(u32 (&m)[4], const T* row) {
    u32 address = u32(__cvta_generic_to_shared(row));
    if constexpr (transposed) {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3]) : "r"(address) : "memory");
    } else {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3]) : "r"(address) : "memory");
    }
}

#define MMA(type)                                                                                  \
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 "                    \
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                 \
                 : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                                  \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))

// `c += a b` for a warp's 16 by 16 `a` and 16 by 8 `b`.
template <class Half> inline void multiply_add(f32 (&c)[4], const u32 (&a)[4], u32 b0, u32 b1) {
    if constexpr (same<Half, f16>) MMA("f16");
    else MMA("bf16");
}
#endif

// `[batch, heads, rows, DEPTH]`. Each row is contiguous and aligned to 16 bytes.
struct Heads {
    T* start;
    i64 batch_step, head_step, row_step;

    Heads one(i64 batch, i64 head) const { return {start + batch * batch_step + head * head_step, 0, 0, row_step}; }
    T* row(i64 n) const { return start + n * row_step; }
};

inline int lane() { return threadIdx.x % 32; }

inline u32 pair(f32 low, f32 high) { return cast<T>(low).bits | u32(cast<T>(high).bits) << 16; }

// The padding puts neighbouring rows in different banks.
struct alignas(16) Tile {
    T rows[TILE][DEPTH + 8];

    // Takes the rows from `first` on, with zeros from `end` on. Callers set barriers on both sides.
    void load(Heads from, int first, int end) {
        struct alignas(16) Eight { u32 pairs[4]; };
#pragma unroll
        for (int round = 0; round < DEPTH / 16; round++) {
            int n = round * 128 + threadIdx.x, row = n / (DEPTH / 8), column = n % (DEPTH / 8) * 8;
            Eight eight = {};
            if (first + row < end) eight = *(const Eight*)(from.row(first + row) + column);
            *(Eight*)&rows[row][column] = eight;
        }
    }
};

// A warp's 16 rows of a tile, as a left operand.
struct Left {
    u32 parts[DEPTH / 16][4];

    explicit Left(const Tile& tile) {
        const T* row = tile.rows[threadIdx.x / 32 * 16 + lane() % 16] + lane() / 16 * 8;
#pragma unroll
        for (int k = 0; k < DEPTH / 16; k++) load_matrices<false>(parts[k], row + 16 * k);
    }
};

// The tile's row that a thread's upper (0) or lower (1) results are in. Four lanes share each.
inline int own_row(int lower) { return threadIdx.x / 32 * 16 + lane() / 4 + 8 * lower; }

template <class Combine> inline f32 across_row(f32 x, Combine combine) {
    x = combine(x, __shfl_xor_sync(~0u, x, 1));
    return combine(x, __shfl_xor_sync(~0u, x, 2));
}

inline f32 row_sum(f32 x) { return across_row(x, [](f32 a, f32 b) { return a + b; }); }

// A warp's 16 rows of results.
template <int COLUMNS> struct Sums {
    f32 parts[COLUMNS / 8][4] = {};

    // Calls `visit(part, k, lower, column)` for each `parts[part][k]` of this thread.
    template <class Visit> static void each(Visit visit) {
#pragma unroll
        for (int n = 0; n < COLUMNS / 2; n++) visit(n / 4, n % 4, n / 2 % 2, n / 4 * 8 + lane() % 4 * 2 + n % 2);
    }

    // Adds `left` times the transpose of the rows of `tile` from `first` on.
    void add_dots(const Left& left, const Tile& tile, int first) {
#pragma unroll
        for (int k = 0; k < DEPTH / 16; k++) {
#pragma unroll
            for (int n = 0; n < COLUMNS / 16; n++) {
                u32 b[4];
                load_matrices<false>(b, &tile.rows[first + 16 * n + lane() / 16 * 8 + lane() % 8][16 * k + lane() / 8 % 2 * 8]);
                multiply_add<T>(parts[2 * n], left.parts[k], b[0], b[1]);
                multiply_add<T>(parts[2 * n + 1], left.parts[k], b[2], b[3]);
            }
        }
    }

    // Adds `weights`, rounded to T, times the rows of `tile` from `first` on.
    template <int ROWS> void add_product(const Sums<ROWS>& weights, const Tile& tile, int first) {
#pragma unroll
        for (int k = 0; k < ROWS / 16; k++) {
            const f32 *near = weights.parts[2 * k], *far = weights.parts[2 * k + 1];
            u32 a[] = {pair(near[0], near[1]), pair(near[2], near[3]), pair(far[0], far[1]), pair(far[2], far[3])};
#pragma unroll
            for (int n = 0; n < DEPTH / 16; n++) {
                u32 b[4];
                load_matrices<true>(b, &tile.rows[first + 16 * k + lane() % 16][16 * n + lane() / 16 * 8]);
                multiply_add<T>(parts[2 * n], a, b[0], b[1]);
                multiply_add<T>(parts[2 * n + 1], a, b[2], b[3]);
            }
        }
    }

    // Writes the rows times `scale`, for a tile that starts at `first`, up to `end`.
    void store(Heads to, int first, int end, f32 scale) const {
        each([&](int part, int k, int lower, int column) {
            int row = first + own_row(lower);
            if (k % 2 == 1 || row >= end) return;
            *(u32*)(to.row(row) + column) = pair(parts[part][k] * scale, parts[part][k + 1] * scale);
        });
    }
};
