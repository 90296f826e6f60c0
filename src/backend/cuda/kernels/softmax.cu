// Softmax and cross-entropy, a block for each contiguous row of `len` elements. Given: T and W.

// `log(sum(exp(x)))` in two parts, which keeps its precision when the peak is large.
struct Normalizer {
    W peak, log_total;
    W log_share(W x) const { return x - peak - log_total; }
};

inline Normalizer normalizer(const T* row, i64 len) {
    W peak = -infinity(), total = 0;
    each_value(row, len, [&](W x) { peak = fmax(peak, x); });
    peak = across_block(peak, [](W a, W b) { return fmax(a, b); });
    if (fabs(peak) == infinity()) peak = 0;
    each_value(row, len, [&](W x) { total += exp(x - peak); });
    return {peak, log(block_sum(total))};
}

KERNEL(1024) softmax(i64 len, const T* x, T* y, i64 logarithm) {
    x += blockIdx.x * len, y += blockIdx.x * len;
    Normalizer row = normalizer(x, len);
    W scale = exp(-row.log_total);
    each_span(len, [&](Span span) {
        Values values = span.load(x);
        span.store(y, [&](int k) { return logarithm ? row.log_share(values[k]) : exp(values[k] - row.peak) * scale; });
    });
}

KERNEL(1024) softmax_gradient(i64 len, const T* y, const T* dy, T* dx, i64 logarithm) {
    y += blockIdx.x * len, dy += blockIdx.x * len, dx += blockIdx.x * len;
    W total = 0;
    each_span(len, [&](Span span) {
        Values values = span.load_or(logarithm ? nullptr : y, 1), slopes = span.load(dy);
        span.each([&](int k) { total += slopes[k] * values[k]; });
    });
    total = block_sum(total);
    each_span(len, [&](Span span) {
        Values values = span.load(y), slopes = span.load(dy);
        span.store(dx, [&](int k) { return logarithm ? slopes[k] - exp(values[k]) * total : (slopes[k] - total) * values[k]; });
    });
}

struct Labels {
    const i64* values;
    i64 ignores, ignored;
    Fault* fault;

    // This row's label, or -1 if it has no loss.
    i64 here(i64 classes) const {
        i64 label = values[blockIdx.x];
        return (ignores && label == ignored) || !in_range(label, classes, fault) ? -1 : label;
    }
};

KERNEL(1024) cross_entropy(i64 len, const T* logits, Labels labels, W* losses, Normalizer* rows) {
    logits += blockIdx.x * len;
    Normalizer row = normalizer(logits, len);
    if (threadIdx.x > 0) return;
    i64 label = labels.here(len);
    losses[blockIdx.x] = label < 0 ? W(0) : -row.log_share(widen(logits[label]));
    rows[blockIdx.x] = row;
}

KERNEL(1024) cross_entropy_gradient(i64 len, const T* logits, Labels labels, const Normalizer* rows,
                                    const W* dy, i64 dy_step, T* dx) {
    logits += blockIdx.x * len, dx += blockIdx.x * len;
    i64 label = labels.here(len);
    Normalizer row = rows[blockIdx.x];
    W slope = dy[blockIdx.x * dy_step];
    each_span(len, [&](Span span) {
        Values values = span.load(logits);
        span.store(dx, [&](int k) { return label < 0 ? W(0) : (exp(row.log_share(values[k])) - W(span.start + k == label)) * slope; });
    });
}
