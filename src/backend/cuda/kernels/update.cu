// An optimizer's step on many tensors at once.
// Given: T and W; STATES, MAX_STATE, COEFFICIENTS, MEMBERS and PIECE; and `formula`, from the weight, the
// gradient, the state and the coefficients to the new weight and state.
//
// If T is a half type, the step is taken on masters, as `Op::MixedUpdate` says.

struct Member {
    i64 first_block, count;
    W* weight;
    const T* gradient;
    W* state[MAX_STATE];
    T* rounded;
    // A gradient that is `[.., channels, pixels]` lies channels-last. Any other has one pixel.
    u64 channels, pixels;
    // In a graph the coefficients change between replays, so they are read from here.
    const f64* live;
    f64 coefficients[COEFFICIENTS];

    W gradient_at(u64 n) const {
        if (pixels == 1) return widen(gradient[n]);
        u64 line = n / pixels, pixel = n % pixels;
        return widen(gradient[(line / channels * pixels + pixel) * channels + line % channels]);
    }
};

struct Batch { Member members[MEMBERS]; };

// A block for each piece of each member.
KERNEL(256) update(i64 members, const __grid_constant__ Batch batch) {
    int which = 0;
    while (which + 1 < members && batch.members[which + 1].first_block <= blockIdx.x) which++;
    const Member& member = batch.members[which];

    W x[2 + MAX_STATE + COEFFICIENTS] = {}, y[1 + MAX_STATE];
#pragma unroll
    for (int k = 0; k < COEFFICIENTS; k++) {
        x[2 + MAX_STATE + k] = W(member.live ? member.live[k] : member.coefficients[k]);
    }
    i64 start = (blockIdx.x - member.first_block) * PIECE;
    for (i64 n = start + threadIdx.x; n < start + PIECE && n < member.count; n += blockDim.x) {
        x[0] = member.weight[n];
        if constexpr (!same<T, W>) {
            W current = widen(member.rounded[n]);
            if (widen(cast<T>(x[0])) != current) x[0] = current;
        }
        x[1] = member.gradient_at(n);
        for (int k = 0; k != STATES; k++) x[2 + k] = member.state[k][n];
        formula(x, y);
        member.weight[n] = y[0];
        if constexpr (!same<T, W>) member.rounded[n] = cast<T>(y[0]);
        for (int k = 0; k != STATES; k++) member.state[k][n] = y[1 + k];
    }
}
