// What NVRTC gives a kernel, for g++. The warp-wide instructions follow the PTX manual.

#define __global__
#define __launch_bounds__(...)
#define __grid_constant__
#define __shared__ static

struct Index { unsigned x; };
struct Post { unsigned long long words[4]; };

extern "C" {
extern Index threadIdx, blockIdx, blockDim;
void __syncthreads();
// Waits for the whole warp, and gives what each lane posted.
const Post* exchange(Post post);
float from_f16(unsigned short bits);
unsigned short to_f16(float x);
unsigned short to_bf16(float x);
}

#define UNARY(name)                                            \
    inline float name(float x) { return __builtin_##name##f(x); } \
    inline double name(double x) { return __builtin_##name(x); }
#define BINARY(name)                                                       \
    inline float name(float x, float y) { return __builtin_##name##f(x, y); } \
    inline double name(double x, double y) { return __builtin_##name(x, y); }

namespace math {
UNARY(fabs) UNARY(sqrt) UNARY(floor) UNARY(rint) UNARY(exp) UNARY(exp2) UNARY(expm1) UNARY(log)
UNARY(log2) UNARY(log1p) UNARY(sin) UNARY(cos) UNARY(tanh) UNARY(erf)
BINARY(pow) BINARY(fmod) BINARY(fmax)
template <class V> V rsqrt(V x) { return 1 / sqrt(x); }
inline float fmaf(float x, float y, float z) { return double(x) * y + z; }
inline double frexp(double x, int* exponent) { return __builtin_frexp(x, exponent); }
inline double ldexp(double x, int exponent) { return __builtin_ldexp(x, exponent); }
inline int min(int x, int y) { return x < y ? x : y; }
}
using namespace math;

inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }

// One thread runs at a time.
template <class V> V atomicCAS(V* at, V expected, V value) {
    V old = *at;
    if (old == expected) *at = value;
    return old;
}

template <class V> V __shfl_xor_sync(unsigned, V x, int apart) {
    Post post = {};
    __builtin_memcpy(&post, &x, sizeof x);
    __builtin_memcpy(&x, &exchange(post)[threadIdx.x % 32 ^ apart], sizeof x);
    return x;
}

inline unsigned __ballot_sync(unsigned, bool vote) {
    const Post* votes = exchange({{vote}});
    unsigned bits = 0;
    for (int lane = 0; lane < 32; lane++) bits |= votes[lane].words[0] << lane;
    return bits;
}

template <bool transposed> void load_matrices(unsigned (&m)[4], const void* row) {
    if ((unsigned long long)row % 16 != 0) __builtin_trap();
    const Post* rows = exchange({{(unsigned long long)row}});
    int group = threadIdx.x % 32 / 4, column = threadIdx.x % 4 * 2;
    for (int matrix = 0; matrix < 4; matrix++) {
        auto at = [&](int i, int j) -> unsigned {
            return ((const unsigned short*)rows[8 * matrix + (transposed ? j : i)].words[0])[transposed ? i : j];
        };
        m[matrix] = at(group, column) | at(group, column + 1) << 16;
    }
}

// mma.m16n8k16. Lane `4 * g + t` holds rows `g` and `g + 8` of `a` and `c`, column `g` of `b`, and
// along the other axis the positions `2 * t` and `2 * t + 1`, and for `a` and `b` those plus 8.
template <class Half> void multiply_add(float (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
    unsigned registers[8] = {a[0], a[1], a[2], a[3], b0, b1};
    const Post* lanes = exchange(__builtin_bit_cast(Post, registers));
    auto element = [&](int group, int which, int k) {
        return widen(((const Half*)&lanes[4 * group + k % 8 / 2])[2 * which + k % 2]);
    };
    for (int n = 0; n < 4; n++) {
        int group = threadIdx.x % 32 / 4, column = threadIdx.x % 4 * 2 + n % 2;
        for (int k = 0; k < 16; k++) c[n] += element(group, n / 2 + k / 8 * 2, k) * element(column, 4 + k / 8, k);
    }
}

// Calls `kernel` on packed arguments, if there are any, and gives the size that they must have.
template <class... A> long invoke(void (*kernel)(A...), const char* packed) {
    static_assert(((sizeof(A) % 8 == 0 && alignof(A) == 8) && ...), "arguments are 8-byte words");
    struct InOrder {
        InOrder(void (*kernel)(A...), const A&... arguments) { kernel(arguments...); }
    };
    if (packed) InOrder{kernel, *(const A*)((packed += sizeof(A)) - sizeof(A))...};
    return (0 + ... + sizeof(A));
}
