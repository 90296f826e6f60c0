// One pass of a reduction: `[outer, rows, columns]` to `[outer, bands, columns]`. Given: T, W and
// the type Output.

template <bool sums, class Combine>
inline void pass(Tiling tiling, const T* x, Output* output, Combine combine) {
    const T* column = x + tiling.outer() * tiling.rows * tiling.columns + tiling.column();
    // An extreme may take an element twice.
    bool borrows = !sums && tiling.column() < tiling.columns;
    W total = borrows ? widen(column[tiling.top() * tiling.columns]) : W(0);
    tiling.each_row([&](i64 row) { total = combine(total, widen(column[row * tiling.columns])); });
    total = tiling.fold(total, combine);
    if (tiling.leads()) output[tiling.result() * tiling.columns + tiling.column()] = cast<Output>(total);
}

KERNEL(1024) sum(Tiling tiling, const T* x, Output* output) {
    pass<true>(tiling, x, output, [](W a, W b) { return add(a, b); });
}

KERNEL(1024) maximum(Tiling tiling, const T* x, Output* output) {
    pass<false>(tiling, x, output, [](W a, W b) { return b > a || b != b ? b : a; });
}

KERNEL(1024) minimum(Tiling tiling, const T* x, Output* output) {
    pass<false>(tiling, x, output, [](W a, W b) { return b < a || b != b ? b : a; });
}
