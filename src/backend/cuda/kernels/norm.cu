// Norms of a contiguous `[rows, columns]` matrix: layer and RMS norm along its rows, and batch norm
// down its columns. A missing weight or bias is null. Given: T and W, and if the norm heads a chain,
// HEADS_CHAIN, WIDTH and its `Links`.
//
// A sum down the columns takes no launch of its own. One kernel leaves a sum for each band of rows,
// and the next adds up the bands as it starts. The columns of a `Tiling` here are spans.

struct Statistics {
    W *mean, *variance;
    f64 epsilon;
    W scale(W variance) const { return rsqrt(variance + W(epsilon)); }
};

// Where the result goes, or in a gradient that of the input.
struct Output {
    T* start;
#ifdef HEADS_CHAIN
    Links links;
#endif

    // Writes `value(k)` to each element `k` of `span`, in the row that starts at `origin`.
    template <class Value> void store(Span span, i64 origin, Value value) const {
        span.store(start + origin, value);
#ifdef HEADS_CHAIN
#pragma unroll
        for (int first = 0; first < SPAN; first += WIDTH) {
            Pack<T, WIDTH> head;
#pragma unroll
            for (int lane = 0; lane < WIDTH; lane++) head.lanes[lane] = cast<T>(W(value(first + lane)));
            if (first < span.count) links.run(origin + span.start + first, head);
        }
#endif
    }
};

// Two sums for each column of a span.
struct Sums { Values first, second; };

// The sums of all the threads that have this one's span.
inline Sums across_tile(Tiling tiling, Sums own) {
    return tiling.fold<256>(own, [](Sums a, Sums b) {
#pragma unroll
        for (int k = 0; k < SPAN; k++) a.first[k] += b.first[k], a.second[k] += b.second[k];
        return a;
    });
}

// `[bands, 2, columns]`
struct BandSums {
    W* sums;
    i64 bands, columns;

    Span span(Tiling tiling) const { return Span(tiling.column() * SPAN, columns); }
    W& at(i64 band, int which, i64 column) const { return sums[(2 * band + which) * columns + column]; }

    void store(Tiling tiling, Sums own) const {
        Sums tile = across_tile(tiling, own);
        if (!tiling.leads()) return;
        Span here = span(tiling);
        here.each([&](int k) {
            at(tiling.result(), 0, here.start + k) = tile.first[k];
            at(tiling.result(), 1, here.start + k) = tile.second[k];
        });
    }

    // Every block adds the bands in the same order.
    Sums total(Tiling tiling) const {
        Sums own = {};
        Span here = span(tiling);
        for (i64 band = threadIdx.x / u32(tiling.width); band < bands; band += blockDim.x / u32(tiling.width)) {
            here.each([&](int k) {
                own.first[k] += at(band, 0, here.start + k);
                own.second[k] += at(band, 1, here.start + k);
            });
        }
        return across_tile(tiling, own);
    }
};

// The mean over a block's row of what `term` makes of each element.
template <class Term> inline W row_mean(const T* x, i64 len, Term term) {
    W total = 0;
    each_value(x, len, [&](W value) { total += term(value); });
    return block_sum(total) / W(len);
}

// A block for each row.
KERNEL(1024) row_norm(i64 len, const T* x, const T* weight, const T* bias, Statistics rows, i64 centre, Output y) {
    x += blockIdx.x * len;
    W mean = centre ? row_mean(x, len, [](W value) { return value; }) : W(0);
    auto square = [&](W value) { return (value - mean) * (value - mean); };
    W variance = row_mean(x, len, square);
    // In a nearly constant row the rounding of that sum would pass for a part of the deviation.
    if (centre && !(variance > mean * mean * W(1e-6))) {
        W first = widen(x[0]);
        mean = first + row_mean(x, len, [&](W value) { return value - first; });
        variance = row_mean(x, len, square);
    }
    W scale = rows.scale(variance);
    each_span(len, [&](Span span) {
        Values values = span.load(x), weights = span.load_or(weight, 1), biases = span.load_or(bias, 0);
        y.store(span, blockIdx.x * len, [&](int k) { return (values[k] - mean) * scale * weights[k] + biases[k]; });
    });
    if (threadIdx.x == 0) rows.mean[blockIdx.x] = mean, rows.variance[blockIdx.x] = variance;
}

// Each band's part of the gradients of the weight and the bias.
KERNEL(256) row_norm_sums(Tiling tiling, BandSums sums, const T* x, const T* dy, Statistics rows) {
    Span span = sums.span(tiling);
    Sums own = {};
    tiling.each_row([&](i64 row) {
        Values values = span.load(x + row * sums.columns), slopes = span.load(dy + row * sums.columns);
        W mean = rows.mean[row], scale = rows.scale(rows.variance[row]);
        span.each([&](int k) { own.first[k] += slopes[k] * (values[k] - mean) * scale, own.second[k] += slopes[k]; });
    });
    sums.store(tiling, own);
}

// A block for each of `count` rows. The first blocks also add up the bands of `row_norm_sums`.
KERNEL(1024) row_norm_gradient(i64 len, i64 count, BandSums sums, const T* x, const T* dy, Statistics rows,
                               const T* weight, T* dweight, T* dbias, i64 centre, Output dx) {
    x += blockIdx.x * len, dy += blockIdx.x * len;
    W mean = rows.mean[blockIdx.x], scale = rows.scale(rows.variance[blockIdx.x]), shift = 0, along = 0;
    each_span(len, [&](Span span) {
        Values values = span.load(x), slopes = span.load(dy), weights = span.load_or(weight, 1);
        span.each([&](int k) {
            W slope = slopes[k] * weights[k];
            shift += slope;
            along += slope * (values[k] - mean) * scale;
        });
    });
    shift = centre ? block_sum(shift) / W(len) : W(0);
    along = block_sum(along) / W(len);
    each_span(len, [&](Span span) {
        Values values = span.load(x), slopes = span.load(dy), weights = span.load_or(weight, 1);
        dx.store(span, blockIdx.x * len, [&](int k) {
            return (slopes[k] * weights[k] - shift - (values[k] - mean) * scale * along) * scale;
        });
    });

    for (i64 column = thread_number(); column < len; column += count * blockDim.x) {
        W first = 0, second = 0;
#pragma unroll 4
        for (i64 band = 0; band < sums.bands; band++) first += sums.at(band, 0, column), second += sums.at(band, 1, column);
        dweight[column] = cast<T>(first), dbias[column] = cast<T>(second);
    }
}

// Numbers near the columns' means, for their moments to be taken about, so that those do not cancel.
// Each is the mean of a few rows from all over the batch, and is exact for a constant column.
inline Values pivots(Span span, const T* x, i64 rows, i64 columns) {
    Values first = span.load(x), total = {};
    for (int n = 0; n < 8; n++) {
        Values values = span.load(x + (rows - 1) * (2 * n + 1) / 16 * columns);
        span.each([&](int k) { total[k] += values[k] - first[k]; });
    }
    span.each([&](int k) { first[k] += total[k] / 8; });
    return first;
}

// Each band's part of the first two moments.
KERNEL(256) column_moments(Tiling tiling, BandSums sums, const T* x) {
    Span span = sums.span(tiling);
    Values centres = pivots(span, x, tiling.rows, sums.columns);
    Sums own = {};
    tiling.each_row([&](i64 row) {
        Values values = span.load(x + row * sums.columns);
        span.each([&](int k) {
            W distance = values[k] - centres[k];
            own.first[k] += distance, own.second[k] += distance * distance;
        });
    });
    sums.store(tiling, own);
}

// `sums` are those of `column_moments`. The top band's blocks write the statistics.
KERNEL(256) batch_norm(Tiling tiling, BandSums sums, const T* x, const T* weight, const T* bias, Statistics channels, Output y) {
    Span span = sums.span(tiling);
    Sums moments = sums.total(tiling);
    Values means = pivots(span, x, tiling.rows, sums.columns), scales = {};
    span.each([&](int k) {
        W first = moments.first[k] / W(tiling.rows), variance = moments.second[k] / W(tiling.rows) - first * first;
        if (variance < 0) variance = 0;
        means[k] += first, scales[k] = channels.scale(variance);
        if (tiling.leads() && tiling.top() == 0) {
            channels.mean[span.start + k] = means[k], channels.variance[span.start + k] = variance;
        }
    });
    Values weights = span.load(weight), biases = span.load(bias);
    tiling.each_row([&](i64 row) {
        Values values = span.load(x + row * sums.columns);
        y.store(span, row * sums.columns, [&](int k) { return (values[k] - means[k]) * scales[k] * weights[k] + biases[k]; });
    });
}

// The statistics of a span's channels.
struct Channels {
    Values means = {}, scales = {};

    Channels(Span span, Statistics all) {
        span.each([&](int k) { means[k] = all.mean[span.start + k], scales[k] = all.scale(all.variance[span.start + k]); });
    }
    W unit(Values& x, int k) { return (x[k] - means[k]) * scales[k]; }
};

// Each band's part of the gradients of the weight and the bias.
KERNEL(256) batch_norm_sums(Tiling tiling, BandSums sums, const T* x, const T* dy, Statistics statistics) {
    Span span = sums.span(tiling);
    Channels channels(span, statistics);
    Sums own = {};
    tiling.each_row([&](i64 row) {
        Values values = span.load(x + row * sums.columns), slopes = span.load(dy + row * sums.columns);
        span.each([&](int k) { own.first[k] += slopes[k] * channels.unit(values, k), own.second[k] += slopes[k]; });
    });
    sums.store(tiling, own);
}

// `sums` are those of `batch_norm_sums`. The top band's blocks write their totals.
KERNEL(256) batch_norm_gradient(Tiling tiling, BandSums sums, const T* x, const T* dy, Statistics statistics,
                                const T* weight, T* dweight, T* dbias, Output dx) {
    Span span = sums.span(tiling);
    Sums totals = sums.total(tiling);
    if (tiling.leads() && tiling.top() == 0) {
        span.store(dweight, [&](int k) { return totals.first[k]; });
        span.store(dbias, [&](int k) { return totals.second[k]; });
    }
    Channels channels(span, statistics);
    Values weights = span.load(weight), along = {}, shift = {};
    span.each([&](int k) { along[k] = totals.first[k] / W(tiling.rows), shift[k] = totals.second[k] / W(tiling.rows); });
    tiling.each_row([&](i64 row) {
        Values values = span.load(x + row * sums.columns), slopes = span.load(dy + row * sums.columns);
        dx.store(span, row * sums.columns, [&](int k) {
            return (slopes[k] - shift[k] - channels.unit(values, k) * along[k]) * weights[k] * channels.scales[k];
        });
    });
}
