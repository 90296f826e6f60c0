// Pointwise formulas and strided copies.
// Given: the working type W; T, the output's type; Input0 to Input3; WIDTH; and `formula`.

// Neighbours along the innermost axis, which move in one instruction.
template <class V> struct alignas(sizeof(V) * WIDTH) Pack { V lanes[WIDTH]; };

// An operand is an address, or for the type `void` a number.
template <class Input> inline Pack<W> fetch(u64 operand, i64 offset, i64 step) {
    Pack<W> x;
    if constexpr (same<Input, void>) {
        for (W& lane : x.lanes) lane = same<W, i64> ? W(i64(operand)) : W(__longlong_as_double(operand));
    } else if (WIDTH == 1 || step == 0) {
        W value = cast<W>(((const Input*)operand)[offset]);
        for (W& lane : x.lanes) lane = value;
    } else {
        Pack<Input> stored = *(const Pack<Input>*)((const Input*)operand + offset);
        for (int lane = 0; lane < WIDTH; lane++) x.lanes[lane] = cast<W>(stored.lanes[lane]);
    }
    return x;
}

// A thread for each pack. The output may be one of the operands.
KERNEL(256) map(i64 packs, Walk<5> walk, T* output, u64 first, u64 second, u64 third, u64 fourth) {
    i64 n = thread_number(), at[5];
    if (n >= packs) return;
    walk.locate(n, at);
    Pack<W> a = fetch<Input0>(first, at[1], walk.strides[1][0]);
    Pack<W> b = fetch<Input1>(second, at[2], walk.strides[2][0]);
    Pack<W> c = fetch<Input2>(third, at[3], walk.strides[3][0]);
    Pack<W> d = fetch<Input3>(fourth, at[4], walk.strides[4][0]);
    Pack<T> results;
#pragma unroll
    for (int lane = 0; lane < WIDTH; lane++) {
        W x[] = {a.lanes[lane], b.lanes[lane], c.lanes[lane], d.lanes[lane]}, y[1];
        formula(x, y);
        results.lanes[lane] = cast<T>(y[0]);
    }
    *(Pack<T>*)(output + at[0]) = results;
}
