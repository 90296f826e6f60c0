// What every kernel starts with: the element types, casts, strided walks and block-wide folds.
//
// No kernel needs a CUDA header. Functions are device functions by default. Each argument is made
// of 8-byte words, so that the host can pack them with no thought for alignment.

using f64 = double;
using f32 = float;
using i64 = long long;
using i32 = int;
using i16 = short;
using i8 = signed char;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
struct f16 { u16 bits; };
struct bf16 { u16 bits; };

#define KERNEL(most_threads) extern "C" __global__ void __launch_bounds__(most_threads)

template <class A, class B> constexpr bool same = false;
template <class A> constexpr bool same<A, A> = true;

#ifdef __CUDACC_RTC__
inline f32 from_f16(u16 bits) {
    f32 x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
    return x;
}

inline u16 to_f16(f32 x) {
    u16 bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
    return bits;
}

inline u16 to_bf16(f32 x) {
    u16 bits;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x));
    return bits;
}
#endif

inline f32 infinity() { return __uint_as_float(0x7f800000u); }

// The value in its working type.
inline f64 widen(f64 x) { return x; }
inline f32 widen(f32 x) { return x; }
inline f32 widen(f16 x) { return from_f16(x.bits); }
inline f32 widen(bf16 x) { return __uint_as_float(u32(x.bits) << 16); }
template <class Integer> inline i64 widen(Integer x) { return x; }

// The rules of `Element::to`.
template <class To, class From> inline To cast(From from) {
    if constexpr (same<To, From>) {
        return from;
    } else {
        auto x = widen(from);
        using Wide = decltype(x);
        if constexpr (same<To, bool>) {
            return x != 0;
        } else if constexpr (same<To, f16>) {
            return {to_f16(f32(x))};
        } else if constexpr (same<To, bf16>) {
            return {to_bf16(f32(x))};
        } else if constexpr (same<To, f32> || same<To, f64> || same<Wide, i64>) {
            return To(x);
        } else {
            constexpr i64 high = same<To, u8> ? 255 : i64(~0ull >> (65 - 8 * sizeof(To)));
            constexpr i64 low = same<To, u8> ? 0 : -high - 1;
            return x != x ? To(0) : x >= Wide(high) ? To(high) : x <= Wide(low) ? To(low) : To(x);
        }
    }
}

// Integers wrap.
template <class V> inline V add(V a, V b) {
    if constexpr (same<V, i64>) return i64(u64(a) + u64(b));
    else return a + b;
}

// This thread's number in the whole grid.
inline i64 thread_number() { return i64(blockIdx.x) * blockDim.x + threadIdx.x; }

// N layouts with the same dims, innermost axis first.
template <int N> struct Walk {
    i64 rank;
    u64 dims[8];
    i64 strides[N][8];

    // The offset of position `n` in each layout.
    void locate(u64 n, i64 (&at)[N]) const {
        for (int k = 0; k < N; k++) at[k] = 0;
#pragma unroll
        for (int axis = 0; axis < 8; axis++) {
            bool last = axis + 1 == rank;
            u64 outer = last ? 0 : n / dims[axis];
            for (int k = 0; k < N; k++) at[k] += i64(n - outer * dims[axis]) * strides[k][axis];
            if (last) break;
            n = outer;
        }
    }
};

// The first index that was out of range since the host last looked.
struct Fault {
    u64 raised;
    i64 index, size;
};

inline bool in_range(i64 index, i64 size, Fault* fault) {
    if (u64(index) < u64(size)) return true;
    if (atomicCAS(&fault->raised, 0ull, 1ull) == 0) {
        fault->index = index;
        fault->size = size;
    }
    return false;
}

// Every thread of the block gives an `x`, and gets the fold of them all. `combine` commutes.
template <class V, class Combine> inline V across_block(V x, Combine combine) {
    __shared__ V warps[32];
    for (int apart = 16; apart > 0; apart /= 2) x = combine(x, __shfl_xor_sync(~0u, x, apart));
    if (blockDim.x == 32) return x;
    __syncthreads();
    if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = x;
    __syncthreads();
    x = warps[0];
    for (u32 warp = 1; warp < blockDim.x / 32; warp++) x = combine(x, warps[warp]);
    return x;
}

template <class V> inline V block_sum(V x) {
    return across_block(x, [](V a, V b) { return a + b; });
}

// Cuts `[outer, rows, columns]` into tiles of `height` by `width`, one to a block, to be folded
// down their columns. `width` and the number of threads are powers of two.
struct Tiling {
    i64 rows, columns, height, width, bands, strips;

    // The tile's row of results in `[outer, bands, columns]`.
    i64 result() const { return blockIdx.x / u32(strips); }
    i64 outer() const { return u32(result()) / u32(bands); }
    i64 top() const { return u32(result()) % u32(bands) * height; }
    i64 column() const { return blockIdx.x % u32(strips) * width + threadIdx.x % u32(width); }
    // Whether this thread is the one that writes its column's result.
    bool leads() const { return threadIdx.x < width && column() < columns; }

    // Calls `visit` with this thread's share of the rows.
    template <class Visit> void each_row(Visit visit) const {
        i64 end = top() + height < rows ? top() + height : rows;
        if (column() >= columns) return;
        u32 step = blockDim.x / u32(width);
        for (i64 row = top() + threadIdx.x / u32(width); row < end; row += step) visit(row);
    }

    // Every thread of a column gets the fold of their `x`s.
    template <int MOST_THREADS = 1024, class V, class Combine> V fold(V x, Combine combine) const {
        __shared__ V partial[MOST_THREADS];
        u32 thread = threadIdx.x;
        __syncthreads();
        partial[thread] = x;
        for (u32 half = blockDim.x / 2; half >= width; half /= 2) {
            __syncthreads();
            if (thread < half) partial[thread] = combine(partial[thread], partial[thread + half]);
        }
        __syncthreads();
        return partial[thread % u32(width)];
    }
};
