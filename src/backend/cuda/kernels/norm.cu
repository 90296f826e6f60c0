// Norms of a contiguous `[rows, columns]` matrix: layer and RMS norm along its rows, and batch norm
// down its columns. A missing weight or bias is null. Given: T and W.

struct Statistics {
    W *mean, *variance;
    f64 epsilon;
    W scale(i64 n) const { return rsqrt(variance[n] + W(epsilon)); }
};

inline W weighted(W x, const T* weight, i64 column) { return weight ? x * widen(weight[column]) : x; }

inline T affine(W x, const T* weight, const T* bias, i64 column) {
    return cast<T>(weighted(x, weight, column) + (bias ? widen(bias[column]) : W(0)));
}

// The mean over a block's row of what `term` makes of each element.
template <class Term> inline W row_mean(const T* x, i64 len, Term term) {
    W total = 0;
    for (i64 n = threadIdx.x; n < len; n += blockDim.x) total += term(widen(x[n]));
    return block_sum(total) / W(len);
}

// A block for each row.
KERNEL(1024) row_norm(i64 len, const T* x, const T* weight, const T* bias, T* y, Statistics rows, i64 centre) {
    x += blockIdx.x * len, y += blockIdx.x * len;
    W mean = centre ? row_mean(x, len, [](W value) { return value; }) : W(0);
    auto square = [&](W value) { return (value - mean) * (value - mean); };
    W variance = row_mean(x, len, square);
    // In a nearly constant row the rounding of that sum would pass for a part of the deviation.
    if (centre && !(variance > mean * mean * W(1e-6))) {
        W first = widen(x[0]);
        mean = first + row_mean(x, len, [&](W value) { return value - first; });
        variance = row_mean(x, len, square);
    }
    W scale = rsqrt(variance + W(rows.epsilon));
    for (i64 n = threadIdx.x; n < len; n += blockDim.x) {
        y[n] = affine((widen(x[n]) - mean) * scale, weight, bias, n);
    }
    if (threadIdx.x == 0) rows.mean[blockIdx.x] = mean, rows.variance[blockIdx.x] = variance;
}

KERNEL(1024) row_norm_gradient(i64 len, const T* x, const T* weight, const T* dy, T* dx, Statistics rows, i64 centre) {
    x += blockIdx.x * len, dy += blockIdx.x * len, dx += blockIdx.x * len;
    W mean = rows.mean[blockIdx.x], scale = rows.scale(blockIdx.x), shift = 0, along = 0;
    for (i64 n = threadIdx.x; n < len; n += blockDim.x) {
        W slope = weighted(widen(dy[n]), weight, n);
        shift += slope;
        along += slope * (widen(x[n]) - mean) * scale;
    }
    shift = centre ? block_sum(shift) / W(len) : W(0);
    along = block_sum(along) / W(len);
    for (i64 n = threadIdx.x; n < len; n += blockDim.x) {
        W slope = weighted(widen(dy[n]), weight, n), unit = (widen(x[n]) - mean) * scale;
        dx[n] = cast<T>((slope - shift - unit * along) * scale);
    }
}

// Folds two sums down a tile's columns, into `[2, bands, columns]`.
inline void store_sums(Tiling tiling, W first, W second, W* sums) {
    first = tiling.fold(first, [](W a, W b) { return a + b; });
    second = tiling.fold(second, [](W a, W b) { return a + b; });
    if (!tiling.leads()) return;
    sums[tiling.result() * tiling.columns + tiling.column()] = first;
    sums[(tiling.bands + tiling.result()) * tiling.columns + tiling.column()] = second;
}

// The gradients of the weight and the bias, for either kind of norm.
KERNEL(1024) affine_gradients(Tiling tiling, const T* x, const T* dy, Statistics statistics, i64 by_row, W* sums) {
    i64 column = tiling.column();
    W weight = 0, bias = 0;
    tiling.each_row([&](i64 row) {
        i64 n = row * tiling.columns + column, which = by_row ? row : column;
        weight += widen(dy[n]) * (widen(x[n]) - statistics.mean[which]) * statistics.scale(which);
        bias += widen(dy[n]);
    });
    store_sums(tiling, weight, bias, sums);
}

// A number near a column's mean, for its moments to be taken about, so that they do not cancel.
// It is the mean of a few rows from all over the batch, and is exact for a constant column.
inline W pivot(const T* column, i64 rows, i64 columns) {
    W first = widen(column[0]), total = 0;
    for (int n = 0; n < 8; n++) total += widen(column[(rows - 1) * (2 * n + 1) / 16 * columns]) - first;
    return first + total / 8;
}

KERNEL(1024) column_moments(Tiling tiling, const T* x, W* sums) {
    x += tiling.column();
    W centre = tiling.column() < tiling.columns ? pivot(x, tiling.rows, tiling.columns) : W(0);
    W first = 0, second = 0;
    tiling.each_row([&](i64 row) {
        W distance = widen(x[row * tiling.columns]) - centre;
        first += distance;
        second += distance * distance;
    });
    store_sums(tiling, first, second, sums);
}

// A thread for each column. `sums` is the total of `column_moments` over the bands.
KERNEL(256) column_statistics(i64 columns, i64 rows, const T* x, const W* sums, Statistics statistics) {
    i64 column = thread_number();
    if (column >= columns) return;
    W first = sums[column] / W(rows), variance = sums[columns + column] / W(rows) - first * first;
    statistics.mean[column] = pivot(x + column, rows, columns) + first;
    statistics.variance[column] = variance < 0 ? W(0) : variance;
}

// A thread for each element.
KERNEL(256) batch_norm(i64 count, i64 columns, const T* x, const T* weight, const T* bias, T* y, Statistics statistics) {
    i64 n = thread_number(), column = n % columns;
    if (n >= count) return;
    y[n] = affine((widen(x[n]) - statistics.mean[column]) * statistics.scale(column), weight, bias, column);
}

// `sums` is the total of `affine_gradients` over the bands.
KERNEL(256) batch_norm_gradient(i64 count, i64 columns, i64 rows, const T* x, const T* weight, const T* dy, T* dx,
                                Statistics statistics, const W* sums) {
    i64 n = thread_number(), column = n % columns;
    if (n >= count) return;
    W scale = statistics.scale(column), unit = (widen(x[n]) - statistics.mean[column]) * scale;
    W common = (sums[columns + column] + unit * sums[column]) / W(rows);
    dx[n] = cast<T>(weighted(widen(dy[n]) - common, weight, column) * scale);
}
