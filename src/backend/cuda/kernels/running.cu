// Scans: running sums, linear recurrences, running products and maxima. Given: T, W, RUN, and Total,
// which is f64 for every float, so that a running sum does not stall.
//
// A scan has a `State`, which stands for a stretch of a line, and whose `then` joins two stretches.
// The stretches are cut by the sizes alone, so the bits are the same every time.

// Lines along `len` in `[.., len, inner]`. A block takes `width` of them through one band of `height`
// steps. If there are several bands, a first launch leaves the state of each in `totals`.
struct Lines {
    i64 count, len, inner, reverse, width, height, bands;
    void* totals;
    i64 is_last_launch;
};

// Goes on from `carry` through the steps from `first` to `end`, and gives the state after them. In
// each round a thread takes RUN steps, and learns from the others what came before those.
template <class State, class Read, class Write>
inline State sweep(u32 width, bool has_line, i64 first, i64 end, State carry, Read read, Write write) {
    __shared__ State partial[256];
    u32 thread = threadIdx.x;
    for (i64 round = first; round < end; round += blockDim.x / width * RUN) {
        i64 start = round + thread / width * RUN, left = has_line ? end - start : 0;
        State steps[RUN], state = State::none();
#pragma unroll
        for (int k = 0; k < RUN; k++) {
            if (k < left) state = state.then(steps[k] = read(start + k));
        }
        __syncthreads();
        partial[thread] = state;
        __syncthreads();
        for (u32 apart = width; apart < blockDim.x; apart *= 2) {
            if (thread >= apart) state = partial[thread - apart].then(state);
            __syncthreads();
            partial[thread] = state;
            __syncthreads();
        }
        state = thread < width ? carry : carry.then(partial[thread - width]);
#pragma unroll
        for (int k = 0; k < RUN; k++) {
            if (k < left) write(start + k, state = state.then(steps[k]));
        }
        carry = carry.then(partial[blockDim.x - width + thread % width]);
    }
    return carry;
}

// `read(at, step)` gives the state of one element, and `write(at, state)` takes that of all up to it.
template <class State, class Read, class Write> inline void scan(Lines lines, Read read, Write write) {
    static_assert(sizeof(State) <= 24, "the host leaves this much room for a total");
    u32 width = lines.width, band = blockIdx.x % u32(lines.bands);
    i64 line = i64(blockIdx.x / u32(lines.bands)) * width + threadIdx.x % width;
    i64 origin = line / lines.inner * lines.len * lines.inner + line % lines.inner;
    auto at = [&](i64 step) { return origin + (lines.reverse ? lines.len - 1 - step : step) * lines.inner; };
    State* totals = (State*)lines.totals + line * lines.bands;
    bool has_line = line < lines.count;

    State carry = sweep(width, has_line, 0, lines.is_last_launch ? band : 0, State::none(),
                        [&](i64 earlier) { return totals[earlier]; }, [](i64, State) {});
    i64 top = band * lines.height, end = top + lines.height < lines.len ? top + lines.height : lines.len;
    carry = sweep(width, has_line, top, end, carry, [&](i64 step) { return read(at(step), step); },
                  [&](i64 step, State state) { if (lines.is_last_launch) write(at(step), state); });
    if (!lines.is_last_launch && has_line && threadIdx.x < width) totals[band] = carry;
}

struct Sum {
    Total value;

    static Sum none() { return {0}; }
    Sum then(Sum next) const { return {add(value, next.value)}; }
};

KERNEL(256) running_sum(Lines lines, const T* x, T* output) {
    auto read = [&](i64 at, i64) { return Sum{widen(x[at])}; };
    scan<Sum>(lines, read, [&](i64 at, Sum all) { output[at] = cast<T>(all.value); });
}

inline f64 multiply(f64 a, f64 b) { return a * b; }

// `value` times two to the `exponent`. The product of a long stretch may leave the range of a float
// where no running product does, as when a zero comes before it.
struct Product {
    Total value;
    i64 exponent;

    static Product of(Total value, i64 exponent = 0) {
        int more = 0;
        if constexpr (same<Total, f64>) {
            f64 size = fabs(f64(value));
            if (size < 1e-150 || (size > 1e150 && size < infinity())) value = frexp(f64(value), &more);
        }
        return {value, exponent + more};
    }

    static Product none() { return {1, 0}; }
    Product then(Product next) const { return of(multiply(value, next.value), exponent + next.exponent); }

    Total number() const {
        constexpr i64 FAR = 4096;
        return exponent == 0 ? value : Total(ldexp(f64(value), int(exponent < -FAR ? -FAR : exponent > FAR ? FAR : exponent)));
    }
};

KERNEL(256) running_product(Lines lines, const T* x, T* output) {
    auto read = [&](i64 at, i64) { return Product::of(widen(x[at])); };
    scan<Product>(lines, read, [&](i64 at, Product all) { output[at] = cast<T>(all.number()); });
}

// Takes `y` to `factor * y + value`.
struct Affine {
    Product factor;
    Total value;

    static Affine none() { return {Product::none(), 0}; }
    Affine then(Affine next) const {
        return {factor.then(next.factor), add(Product::of(value).then(next.factor).number(), next.value)};
    }
};

// The decay is `constant` if there is no array of them.
KERNEL(256) linear_scan(Lines lines, const T* decay, f64 constant, const T* x, T* output) {
    auto read = [&](i64 at, i64) { return Affine{Product::of(decay ? Total(widen(decay[at])) : Total(constant)), widen(x[at])}; };
    scan<Affine>(lines, read, [&](i64 at, Affine all) { output[at] = cast<T>(all.value); });
}

// The last largest element, where a NaN is the largest.
struct Peak {
    W value;
    i64 position;

    static Peak none() { return {0, -1}; }
    Peak then(Peak next) const {
        bool wins = position < 0 || next.value >= value || next.value != next.value;
        return next.position >= 0 && wins ? next : *this;
    }
};

KERNEL(256) running_arg_max(Lines lines, const T* x, i64* output) {
    auto read = [&](i64 at, i64 step) { return Peak{widen(x[at]), step}; };
    scan<Peak>(lines, read, [&](i64 at, Peak all) { output[at] = all.position; });
}

// The running sum of one integer that repeats, a thread for each element.
KERNEL(256) multiples(i64 count, const T* x, T* output) {
    i64 n = thread_number();
    if (n < count) output[n] = cast<T>(multiply(cast<i64>(*x), n + 1));
}
