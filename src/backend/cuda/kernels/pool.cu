// Max pooling of channels-last images, a thread for each element. Given: T and W.

// One direction of a `Window`, with the sizes of the input and the output.
struct WindowAxis { i64 kernel, stride, padding, dilation, input, output; };

// A position in `[image, row, column, channel]`.
struct Pixel {
    i64 image, row, column, channel;

    static Pixel at(i64 n, i64 height, i64 width, i64 channels) {
        i64 pixel = n / channels, line = pixel / width;
        return {line / height, line % height, pixel % width, n % channels};
    }
};

// A winner is the number of its tap, or -1 for a window that is all padding.
KERNEL(256) max_pool(i64 count, i64 channels, WindowAxis down, WindowAxis across, const T* x, T* y, i32* winners) {
    i64 n = thread_number();
    if (n >= count) return;
    Pixel here = Pixel::at(n, down.output, across.output, channels);
    W best = -infinity();
    i32 winner = -1;
    for (i64 i = 0; i < down.kernel; i++) {
        for (i64 j = 0; j < across.kernel; j++) {
            i64 row = here.row * down.stride + i * down.dilation - down.padding;
            i64 column = here.column * across.stride + j * across.dilation - across.padding;
            if (row < 0 || row >= down.input || column < 0 || column >= across.input) continue;
            i64 pixel = (here.image * down.input + row) * across.input + column;
            W value = widen(x[pixel * channels + here.channel]);
            if (winner < 0 || value > best || (value != value && best == best)) {
                best = value;
                winner = i * across.kernel + j;
            }
        }
    }
    y[n] = cast<T>(best);
    winners[n] = winner;
}

// The output position whose `tap` reads input `position`, or -1.
inline i64 reader(WindowAxis side, i64 position, i64 tap) {
    i64 start = position + side.padding - tap * side.dilation;
    return start >= 0 && start % side.stride == 0 && start / side.stride < side.output ? start / side.stride : -1;
}

KERNEL(256) max_pool_gradient(i64 count, i64 channels, WindowAxis down, WindowAxis across, const T* dy, T* dx, const i32* winners) {
    i64 n = thread_number();
    if (n >= count) return;
    Pixel here = Pixel::at(n, down.input, across.input, channels);
    W total = 0;
    for (i64 i = 0; i < down.kernel; i++) {
        i64 row = reader(down, here.row, i);
        for (i64 j = 0; row >= 0 && j < across.kernel; j++) {
            i64 column = reader(across, here.column, j);
            i64 from = ((here.image * down.output + row) * across.output + column) * channels + here.channel;
            if (column >= 0 && winners[from] == i * across.kernel + j) total += widen(dy[from]);
        }
    }
    dx[n] = cast<T>(total);
}
