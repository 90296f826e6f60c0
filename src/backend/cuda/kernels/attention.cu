// Attention that never holds more than a tile of scores, and skips the masked half. It needs no
// atomics, so it gives the same bits every time. Scores are in base 2.

struct Problem {
    Heads query, key, value;
    // Null, or broadcast to `[batch, heads, queries, keys]`.
    const bool* allowed;
    i64 allowed_steps[4];
    i64 heads, groups, queries, keys, causal;
    f64 scale;

    int group(int head) const { return head / int(heads / groups); }
    f32 gain() const { return f32(scale * 1.4426950408889634); }
    // One past the last key that `row` may see.
    int horizon(int row) const { return causal && row < queries ? row + int(keys - queries) + 1 : int(keys); }
    // Where a head's statistics start.
    i64 first_row(int batch, int head) const { return (batch * heads + head) * queries; }

    // Whether every query of the tile at `row` sees every key of the tile at `column`.
    bool sees_all(int row, int column) const {
        return !allowed && row + TILE <= queries && column + TILE <= horizon(row);
    }

    bool sees(int batch, int head, int row, int column) const {
        if (row >= int(queries) || column >= horizon(row)) return false;
        const i64* steps = allowed_steps;
        return !allowed || allowed[batch * steps[0] + head * steps[1] + row * steps[2] + column * steps[3]];
    }
};

// A block's share of `[batch, heads, rows]`: one tile of rows.
struct Share {
    int batch, head, first;

    Share(int heads, int rows) {
        int tiles = (rows + TILE - 1) / TILE;
        batch = blockIdx.x / tiles / heads, head = blockIdx.x / tiles % heads, first = blockIdx.x % tiles * TILE;
    }
};

inline void load_both(Tile (&tiles)[2], Heads a, Heads b, int first, int end) {
    __syncthreads();
    tiles[0].load(a, first, end);
    tiles[1].load(b, first, end);
    __syncthreads();
}

// The scaled scores of the queries of `here` with the keys from `start` on; hidden ones are -infinity.
inline Sums<TILE> scores(const Problem& p, Share here, int start, const Left& queries, const Tile& keys) {
    Sums<TILE> s;
    s.add_dots(queries, keys);
    bool all = p.sees_all(here.first, start);
    f32 gain = p.gain();
    s.each([&](int part, int k, int lower, int column) {
        bool seen = all || p.sees(here.batch, here.head, here.first + own_row(lower), start + column);
        s.parts[part][k] = seen ? s.parts[part][k] * gain : -infinity();
    });
    return s;
}

// `normalizers` gets each row's log-sum-exp, or infinity for a row that sees no key.
KERNEL(128) attention(Problem p, Heads output, f32* normalizers) {
    __shared__ Tile tiles[2];
    Share here(p.heads, p.queries);
    Heads keys = p.key.one(here.batch, p.group(here.head)), values = p.value.one(here.batch, p.group(here.head));
    tiles[0].load(p.query.one(here.batch, here.head), here.first, p.queries);
    __syncthreads();
    Left queries(tiles[0]);

    Sums<DEPTH> mixed;
    f32 peak[] = {-infinity(), -infinity()}, total[] = {0, 0};
    for (int start = 0; start < p.horizon(here.first + TILE - 1); start += TILE) {
        load_both(tiles, keys, values, start, p.keys);
        Sums<TILE> s = scores(p, here, start, queries, tiles[0]);
        f32 top[] = {peak[0], peak[1]}, shift[2], fade[2];
        s.each([&](int part, int k, int lower, int) { top[lower] = fmax(top[lower], s.parts[part][k]); });
        for (int lower = 0; lower < 2; lower++) {
            top[lower] = across_row(top[lower], [](f32 a, f32 b) { return fmax(a, b); });
            shift[lower] = top[lower] == -infinity() ? 0 : top[lower];
            fade[lower] = exp2(peak[lower] - shift[lower]);
            peak[lower] = top[lower];
            total[lower] *= fade[lower];
        }
        s.each([&](int part, int k, int lower, int) {
            total[lower] += s.parts[part][k] = exp2(s.parts[part][k] - shift[lower]);
        });
        mixed.each([&](int part, int k, int lower, int) { mixed.parts[part][k] *= fade[lower]; });
        mixed.add_product(s, tiles[1]);
    }

    f32 share[2];
    for (int lower = 0; lower < 2; lower++) {
        f32 sum = row_sum(total[lower]);
        share[lower] = sum == 0 ? 0 : 1 / sum;
        int row = here.first + own_row(lower);
        if (row < p.queries && lane() % 4 == 0) {
            normalizers[p.first_row(here.batch, here.head) + row] = sum == 0 ? infinity() : peak[lower] + log2(sum);
        }
    }
    mixed.each([&](int part, int k, int lower, int) { mixed.parts[part][k] *= share[lower]; });
    mixed.store(output.one(here.batch, here.head), here.first, p.queries, 1);
}

// Also fills `dots` with each row's `output . dy`, for the next kernel.
KERNEL(128) query_gradient(Problem p, Heads output, Heads dy, const f32* normalizers, f32* dots, Heads dquery) {
    __shared__ Tile tiles[2];
    Share here(p.heads, p.queries);
    Heads keys = p.key.one(here.batch, p.group(here.head)), values = p.value.one(here.batch, p.group(here.head));
    output = output.one(here.batch, here.head), dy = dy.one(here.batch, here.head);
    load_both(tiles, p.query.one(here.batch, here.head), dy, here.first, p.queries);
    Left queries(tiles[0]), slopes(tiles[1]);

    f32 normalizer[2], dot[] = {0, 0};
    for (int lower = 0; lower < 2; lower++) {
        int row = here.first + own_row(lower);
        i64 at = p.first_row(here.batch, here.head) + row;
        for (int n = lane() % 4; row < p.queries && n < DEPTH; n += 4) {
            dot[lower] += widen(output.row(row)[n]) * widen(dy.row(row)[n]);
        }
        dot[lower] = row_sum(dot[lower]);
        normalizer[lower] = row < p.queries ? normalizers[at] : infinity();
        if (row < p.queries && lane() % 4 == 0) dots[at] = dot[lower];
    }

    Sums<DEPTH> gradient;
    for (int start = 0; start < p.horizon(here.first + TILE - 1); start += TILE) {
        load_both(tiles, keys, values, start, p.keys);
        Sums<TILE> s = scores(p, here, start, queries, tiles[0]), ds;
        ds.add_dots(slopes, tiles[1]);
        ds.each([&](int part, int k, int lower, int) {
            ds.parts[part][k] = exp2(s.parts[part][k] - normalizer[lower]) * (ds.parts[part][k] - dot[lower]);
        });
        gradient.add_product(ds, tiles[0]);
    }
    gradient.store(dquery.one(here.batch, here.head), here.first, p.queries, p.scale);
}

// A block has a tile of one group's keys, so here the rows of the scores are keys.
KERNEL(128) key_value_gradients(Problem p, Heads dy, const f32* normalizers, const f32* dots, Heads dkey, Heads dvalue) {
    __shared__ Tile tiles[2];
    __shared__ f32 normalizer[TILE], dot[TILE];
    Share here(p.groups, p.keys);
    load_both(tiles, p.key.one(here.batch, here.head), p.value.one(here.batch, here.head), here.first, p.keys);
    Left keys(tiles[0]), values(tiles[1]);

    Sums<DEPTH> key_gradient, value_gradient;
    int members = p.heads / p.groups;
    f32 gain = p.gain();
    for (int head = here.head * members; head < (here.head + 1) * members; head++) {
        for (int start = 0; start < p.queries; start += TILE) {
            if (here.first >= p.horizon(start + TILE - 1)) continue;
            load_both(tiles, p.query.one(here.batch, head), dy.one(here.batch, head), start, p.queries);
            if (threadIdx.x < TILE) {
                bool inside = start + threadIdx.x < p.queries;
                i64 at = p.first_row(here.batch, head) + start + threadIdx.x;
                normalizer[threadIdx.x] = inside ? normalizers[at] : infinity();
                dot[threadIdx.x] = inside ? dots[at] : 0;
            }
            __syncthreads();

            Sums<TILE> weights, ds;
            weights.add_dots(keys, tiles[0]);
            ds.add_dots(values, tiles[1]);
            bool all = p.sees_all(start, here.first);
            ds.each([&](int part, int k, int lower, int column) {
                bool seen = all || p.sees(here.batch, head, start + column, here.first + own_row(lower));
                f32 weight = seen ? exp2(weights.parts[part][k] * gain - normalizer[column]) : 0;
                weights.parts[part][k] = weight;
                ds.parts[part][k] = weight * (ds.parts[part][k] - dot[column]);
            });
            value_gradient.add_product(weights, tiles[1]);
            key_gradient.add_product(ds, tiles[0]);
        }
    }
    key_gradient.store(dkey.one(here.batch, here.head), here.first, p.keys, p.scale);
    value_gradient.store(dvalue.one(here.batch, here.head), here.first, p.keys, 1);
}
