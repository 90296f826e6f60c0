// Attention that never holds more than a tile of scores, and skips the masked half. It needs no
// atomics, so it gives the same bits every time.
// Given: DROPS, whether there is dropout; BIASED, whether there is a bias; and its type, Bias.

// Unless it is told that one block at a time will do, the assembler spills to make room for another.
#undef KERNEL
#define KERNEL(threads) extern "C" __global__ void __launch_bounds__(threads, 1)

constexpr f32 LOG2_E = 1.4426950408889634f;

// The columns of scores that a backward kernel holds at once. More would not fit the registers.
constexpr int STEP = DEPTH > 80 ? 16 : 32;

// An array that is broadcast to `[batch, heads, queries, keys]`, or null.
template <class V> struct Scores {
    const V* start;
    i64 steps[4];

    const V* at(int batch, int head, int query, int key) const {
        return start + batch * steps[0] + head * steps[1] + query * steps[2] + key * steps[3];
    }
};

// The settings of a `WeightDropout`.
struct Dropout {
    const u32* seeds;
    i64 threshold;
    f64 factor;
};

struct Problem {
    Heads query, key, value;
    Scores<bool> allowed;
    Scores<Bias> bias;
    Dropout dropout;
    // A group has this many `members` among the heads.
    i64 batches, heads, groups, members, queries, keys, causal;
    f64 scale;

    int group(int head) const { return head / int(members); }
    // What the weights that are kept are multiplied by.
    f32 factor() const { return DROPS ? f32(dropout.factor) : 1; }
    // One past the last key that `row` may see.
    int horizon(int row) const { return causal && row < queries ? row + int(keys - queries) + 1 : int(keys); }
    // Where a head's statistics start.
    i64 first_row(int batch, int head) const { return (batch * heads + head) * queries; }
};

// Scores are in base 2, unless there is a bias, which may be too large to convert.
inline f32 power(f32 score) { return exp2(BIASED ? score * LOG2_E : score); }

// A query's largest score, and one over the sum of its powers from there, or zeros if it sees no key.
// As one logarithm, the sum would be lost beside a large bias.
struct Normalizer {
    f32 peak, share;
    f32 weight(f32 score) const { return power(score - peak) * share; }
};

// What a block keeps in shared memory for a tile of queries and a tile of keys.
struct Notes {
    // For each query, a bit for each key that it sees.
    u64 visible[TILE];
    u32 query_seeds[TILE], key_seeds[TILE];
};

// One head's tile of queries at `row`, and tile of keys at `column`. Its methods count from there.
struct Meeting {
    const Problem& p;
    Notes& notes;
    const Bias* bias;
    int last_query, last_key;
    // Whether every query sees every key.
    bool sees_all;

    // Fills `notes`. Callers set barriers on both sides.
    Meeting(const Problem& p, Notes& notes, int batch, int head, int row, int column)
        : p(p), notes(notes), last_query(int(p.queries) - 1 - row), last_key(int(p.keys) - 1 - column) {
        bias = BIASED ? p.bias.at(batch, head, row, column) : nullptr;
        sees_all = !p.allowed.start && last_query >= TILE - 1 && column + TILE <= p.horizon(row);
        if (!sees_all) note_visible(batch, head, row, column);
        if (DROPS && threadIdx.x < TILE) {
            const u32* seeds = p.dropout.seeds + (batch * p.heads + head) * (p.queries + p.keys);
            notes.query_seeds[threadIdx.x] = seeds[row + min(int(threadIdx.x), last_query)];
            notes.key_seeds[threadIdx.x] = seeds[p.queries + column + min(int(threadIdx.x), last_key)];
        }
    }

    // Each warp takes 16 queries. Its lanes read a line of the mask side by side, and vote.
    void note_visible(int batch, int head, int row, int column) {
        auto line = [&](int query) {
            auto vote = [&](int key) {
                return __ballot_sync(~0u, *p.allowed.at(batch, head, row + min(query, last_query), column + min(key, last_key)));
            };
            u32 low = vote(lane()), high = vote(32 + lane());
            return low | u64(high) << 32;
        };
        int first = threadIdx.x / 32 * 16, query = first + lane() % 16;
        u64 bits = ~0ull;
        if (p.allowed.start && p.allowed.steps[2] == 0) {
            bits = line(0);
        } else if (p.allowed.start) {
#pragma unroll 4
            for (int n = first; n < first + 16; n++) {
                u64 found = line(n);
                if (n == query) bits = found;
            }
        }
        int reach = query <= last_query ? p.horizon(row + query) - column : 0;
        if (reach < TILE) bits &= reach > 0 ? (1ull << reach) - 1 : 0;
        if (lane() < 16) notes.visible[query] = bits;
    }

    // From the dot product. A hidden score is -infinity.
    f32 score(f32 dot, int query, int key) const {
        f32 score = dot * (f32(p.scale) * LOG2_E);
        if constexpr (BIASED) {
            int at = min(query, last_query) * int(p.bias.steps[2]) + min(key, last_key) * int(p.bias.steps[3]);
            score = fmaf(dot, f32(p.scale), cast<f32>(bias[at]));
        }
        return sees_all || notes.visible[query] >> key & 1 ? score : -infinity();
    }

    // `x`, or zero if that weight is dropped.
    f32 kept(f32 x, int query, int key) const {
        return DROPS && i32(notes.query_seeds[query] * notes.key_seeds[key]) < i32(p.dropout.threshold) ? 0 : x;
    }

    // The gradient of a score, from its weight, `dy . value` and `dy . output`.
    f32 gradient(f32 weight, f32 slope, f32 dot, int query, int key) const {
        return weight * (kept(slope, query, key) * p.factor() - dot);
    }
};

// A block's share of `[batch, heads, rows]`: one tile of rows.
struct Share {
    int batch, head, first;

    Share(u32 block, int heads, int rows) {
        u32 tiles = (rows + TILE - 1) / TILE;
        batch = block / tiles / heads, head = block / tiles % heads, first = block % tiles * TILE;
    }
};

// It waits for the tiles' last readers. Callers set a barrier after it.
inline void load_both(Tile (&tiles)[2], Heads a, Heads b, int first, int end) {
    __syncthreads();
    tiles[0].load(a, first, end);
    tiles[1].load(b, first, end);
}

// Loads the keys and the values from `start` on, for the queries of `here`.
inline Meeting meet_keys(const Problem& p, Tile (&tiles)[2], Notes& notes, Share here, int start) {
    int group = p.group(here.head);
    load_both(tiles, p.key.one(here.batch, group), p.value.one(here.batch, group), start, p.keys);
    Meeting meeting(p, notes, here.batch, here.head, here.first, start);
    __syncthreads();
    return meeting;
}

KERNEL(128) attention(Problem p, Heads output, Normalizer* normalizers) {
    __shared__ Tile tiles[2];
    __shared__ Notes notes;
    Share here(blockIdx.x, p.heads, p.queries);
    tiles[0].load(p.query.one(here.batch, here.head), here.first, p.queries);
    __syncthreads();
    Left queries(tiles[0]);

    Sums<DEPTH> mixed;
    f32 peak[] = {-infinity(), -infinity()}, total[] = {0, 0};
    for (int start = 0; start < p.horizon(here.first + TILE - 1); start += TILE) {
        Meeting meeting = meet_keys(p, tiles, notes, here, start);
        Sums<TILE> s;
        s.add_dots(queries, tiles[0], 0);
        f32 top[] = {peak[0], peak[1]}, shift[2], fade[2];
        s.each([&](int part, int k, int lower, int key) {
            s.parts[part][k] = meeting.score(s.parts[part][k], own_row(lower), key);
            top[lower] = fmax(top[lower], s.parts[part][k]);
        });
        for (int lower = 0; lower < 2; lower++) {
            top[lower] = across_row(top[lower], [](f32 a, f32 b) { return fmax(a, b); });
            shift[lower] = top[lower] == -infinity() ? 0 : top[lower];
            fade[lower] = power(peak[lower] - shift[lower]);
            peak[lower] = top[lower];
            total[lower] *= fade[lower];
        }
        s.each([&](int part, int k, int lower, int key) {
            f32 weight = power(s.parts[part][k] - shift[lower]);
            total[lower] += weight;
            s.parts[part][k] = meeting.kept(weight, own_row(lower), key);
        });
        mixed.each([&](int part, int k, int lower, int) { mixed.parts[part][k] *= fade[lower]; });
        mixed.add_product(s, tiles[1], 0);
    }

    Normalizer own[2];
    for (int lower = 0; lower < 2; lower++) {
        f32 sum = row_sum(total[lower]);
        own[lower] = sum == 0 ? Normalizer{} : Normalizer{peak[lower], 1 / sum};
        int row = here.first + own_row(lower);
        if (row < p.queries && lane() % 4 == 0) normalizers[p.first_row(here.batch, here.head) + row] = own[lower];
    }
    mixed.each([&](int part, int k, int lower, int) { mixed.parts[part][k] *= own[lower].share; });
    mixed.store(output.one(here.batch, here.head), here.first, p.queries, p.factor());
}

// What the backward pass keeps in registers for a tile of queries.
struct Queries {
    Left queries, slopes;
    // Of this thread's upper and lower row. A dot is `dy . output`.
    Normalizer normalizers[2];
    f32 dots[2];

    static Queries load(const Problem& p, Tile (&tiles)[2], Share here, Heads dy, const Normalizer* normalizers) {
        load_both(tiles, p.query.one(here.batch, here.head), dy.one(here.batch, here.head), here.first, p.queries);
        __syncthreads();
        Queries own = {Left(tiles[0]), Left(tiles[1]), {}, {}};
        for (int lower = 0; lower < 2; lower++) {
            int row = here.first + own_row(lower);
            if (row < p.queries) own.normalizers[lower] = normalizers[p.first_row(here.batch, here.head) + row];
        }
        return own;
    }

    // The gradients of the scores with STEP keys, from `first` on.
    Sums<STEP> gradients(const Meeting& meeting, const Tile (&tiles)[2], int first) const {
        Sums<STEP> s, ds;
        s.add_dots(queries, tiles[0], first);
        ds.add_dots(slopes, tiles[1], first);
        ds.each([&](int part, int k, int lower, int column) {
            int query = own_row(lower), key = first + column;
            f32 weight = normalizers[lower].weight(meeting.score(s.parts[part][k], query, key));
            ds.parts[part][k] = meeting.gradient(weight, ds.parts[part][k], dots[lower], query, key);
        });
        return ds;
    }
};

// Also fills `dots`, for the next kernels.
KERNEL(128) query_gradient(Problem p, Heads dy, const Normalizer* normalizers, f32* dots, Heads output, Heads dquery) {
    __shared__ Tile tiles[2];
    __shared__ Notes notes;
    Share here(blockIdx.x, p.heads, p.queries);
    Queries own = Queries::load(p, tiles, here, dy, normalizers);
    output = output.one(here.batch, here.head);
    for (int lower = 0; lower < 2; lower++) {
        int row = here.first + own_row(lower);
        for (int n = lane() % 4; row < p.queries && n < DEPTH; n += 4) {
            own.dots[lower] += widen(output.row(row)[n]) * widen(tiles[1].rows[own_row(lower)][n]);
        }
        own.dots[lower] = row_sum(own.dots[lower]);
        if (row < p.queries && lane() % 4 == 0) dots[p.first_row(here.batch, here.head) + row] = own.dots[lower];
    }

    Sums<DEPTH> gradient;
    for (int start = 0; start < p.horizon(here.first + TILE - 1); start += TILE) {
        Meeting meeting = meet_keys(p, tiles, notes, here, start);
#pragma unroll 1
        for (int first = 0; first < TILE; first += STEP) {
            gradient.add_product(own.gradients(meeting, tiles, first), tiles[0], first);
        }
    }
    gradient.store(dquery.one(here.batch, here.head), here.first, p.queries, p.scale);
}

// A block has a tile of one group's keys, so here the rows of the scores are keys.
template <bool OF_KEYS, bool OF_VALUES>
inline void group_gradients(const Problem& p, Tile (&tiles)[2], Notes& notes, Heads dy, const Normalizer* normalizers,
                            const f32* dots, Heads dkey, Heads dvalue) {
    __shared__ Normalizer normalizer[TILE];
    __shared__ f32 dot[TILE];
    Share here(blockIdx.x, p.groups, p.keys);
    load_both(tiles, p.key.one(here.batch, here.head), p.value.one(here.batch, here.head), here.first, p.keys);
    __syncthreads();
    Left keys(tiles[0]), values(tiles[1]);

    Sums<DEPTH> key_gradient, value_gradient;
    for (int head = here.head * int(p.members); head < (here.head + 1) * int(p.members); head++) {
        for (int start = 0; start < p.queries; start += TILE) {
            if (here.first >= p.horizon(start + TILE - 1)) continue;
            load_both(tiles, p.query.one(here.batch, head), dy.one(here.batch, head), start, p.queries);
            Meeting meeting(p, notes, here.batch, head, start, here.first);
            if (threadIdx.x < TILE) {
                i64 at = p.first_row(here.batch, head) + start + threadIdx.x;
                bool inside = start + threadIdx.x < p.queries;
                normalizer[threadIdx.x] = inside ? normalizers[at] : Normalizer{};
                dot[threadIdx.x] = inside ? dots[at] : 0;
            }
            __syncthreads();

#pragma unroll 1
            for (int first = 0; first < TILE; first += STEP) {
                Sums<STEP> weights, ds;
                weights.add_dots(keys, tiles[0], first);
                if (OF_KEYS) ds.add_dots(values, tiles[1], first);
                ds.each([&](int part, int k, int lower, int column) {
                    int query = first + column, key = own_row(lower);
                    f32 weight = normalizer[query].weight(meeting.score(weights.parts[part][k], query, key));
                    weights.parts[part][k] = meeting.kept(weight, query, key);
                    ds.parts[part][k] = meeting.gradient(weight, ds.parts[part][k], dot[query], query, key);
                });
                if (OF_VALUES) value_gradient.add_product(weights, tiles[1], first);
                if (OF_KEYS) key_gradient.add_product(ds, tiles[0], first);
            }
        }
    }
    if (OF_KEYS) key_gradient.store(dkey.one(here.batch, here.head), here.first, p.keys, p.scale);
    if (OF_VALUES) value_gradient.store(dvalue.one(here.batch, here.head), here.first, p.keys, p.factor());
}

KERNEL(128) key_value_gradients(Problem p, Heads dy, const Normalizer* normalizers, const f32* dots, Heads dkey, Heads dvalue) {
    __shared__ Tile tiles[2];
    __shared__ Notes notes;
    // With deep heads and a bias or dropout, the registers hold only one of the gradients at a time.
    constexpr bool at_once = DEPTH <= 96 || !(BIASED || DROPS);
    group_gradients<true, at_once>(p, tiles, notes, dy, normalizers, dots, dkey, dvalue);
    if constexpr (!at_once) group_gradients<false, true>(p, tiles, notes, dy, normalizers, dots, dkey, dvalue);
}

// `dbias` is `[batches, heads, queries, keys]`, where the first two are the problem's or 1. A block
// has a tile of it, and each element one thread, which adds up the samples and heads that share it.
KERNEL(128) bias_gradient(Problem p, Heads dy, const Normalizer* normalizers, const f32* dots, i64 batches, i64 heads, f32* dbias) {
    if (!BIASED) return;
    __shared__ Tile tiles[2];
    __shared__ Notes notes;
    u32 key_tiles = (p.keys + TILE - 1) / TILE;
    int start = blockIdx.x % key_tiles * TILE;
    Share tile(blockIdx.x / key_tiles, heads, p.queries), here = tile;
    dbias += (tile.batch * heads + tile.head) * p.queries * p.keys;
    auto each_element = [&](int first, auto visit) {
        Sums<STEP>::each([&](int part, int k, int lower, int column) {
            int query = tile.first + own_row(lower), key = start + first + column;
            if (query < p.queries && key < p.keys) visit(dbias[query * p.keys + key], part, k);
        });
    };
    for (int first = 0; first < TILE; first += STEP) each_element(first, [](f32& total, int, int) { total = 0; });
    if (start >= p.horizon(tile.first + TILE - 1)) return;

    for (; here.batch < p.batches; here.batch += batches) {
        for (here.head = tile.head; here.head < p.heads; here.head += heads) {
            Queries own = Queries::load(p, tiles, here, dy, normalizers);
            for (int lower = 0; lower < 2; lower++) {
                int row = here.first + own_row(lower);
                if (row < p.queries) own.dots[lower] = dots[p.first_row(here.batch, here.head) + row];
            }
            Meeting meeting = meet_keys(p, tiles, notes, here, start);
#pragma unroll 1
            for (int first = 0; first < TILE; first += STEP) {
                Sums<STEP> ds = own.gradients(meeting, tiles, first);
                each_element(first, [&](f32& total, int part, int k) { total += ds.parts[part][k]; });
            }
        }
    }
}
