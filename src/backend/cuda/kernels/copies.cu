// Many small copies in one launch, a block for each. Given: COPIES.

struct Copy {
    u8* to;
    const u8* from;
    i64 bytes;
};

struct Batch { Copy copies[COPIES]; };

KERNEL(256) copies(const __grid_constant__ Batch batch) {
    Copy copy = batch.copies[blockIdx.x];
    for (i64 n = threadIdx.x; n < copy.bytes; n += blockDim.x) copy.to[n] = copy.from[n];
}
